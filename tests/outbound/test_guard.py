from ipaddress import IPv4Address, IPv6Address, ip_address

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highway_engine.outbound import Blocked, GuardedTransport, fetch
from highway_engine.outbound.addresses import is_public
from tests.rig.bookings import Answer
from tests.rig.network import PUBLIC

NOT_PUBLIC = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1"),
    *("169.254.1.1", "100.64.0.1", "192.0.0.9", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
    *("::1", "::", "fe80::1", "fd00::1", "fec0::1", "ff0e::1", "::10.0.0.1", "::ffff:100.64.0.1"),
    *("64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::", "2001::1"),
]


@pytest.mark.parametrize("address", NOT_PUBLIC)
async def test_private_address_is_refused_by_name_and_by_number(network, address):
    network.names["inside.test"] = [address]
    for host in ("inside.test", f"[{address}]" if ":" in address else address):
        with pytest.raises(Blocked, match="HWE_ALLOW_HOSTS"):
            await fetch("GET", f"http://{host}/")
    assert network.connections == []


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:220:1::1", f"64:ff9b::{PUBLIC}"])
def test_public_addresses(address):
    assert is_public(ip_address(address))


@settings(derandomize=True)
@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_never_makes_it_public(address: IPv4Address):
    wrapped = [f"::ffff:{address}", f"64:ff9b::{address}", (0x2002 << 112) + (int(address) << 80)]
    assert is_public(address) or not any(is_public(IPv6Address(form)) for form in wrapped)


async def test_name_is_resolved_once_and_the_checked_address_is_used(network, shop):
    await fetch("GET", "http://shop.test/")
    assert network.lookups == ["shop.test"]
    assert network.connections == [(PUBLIC, 80)]
    assert shop.calls[0].headers["Host"] == "shop.test"


async def test_only_public_addresses_of_a_name_are_tried(network, shop):
    network.names["shop.test"] = ["10.0.0.1", "93.184.216.99", PUBLIC]
    assert (await fetch("GET", "http://shop.test/")).is_success
    assert network.connections == [("93.184.216.99", 80), (PUBLIC, 80)]


async def test_redirect_to_a_private_address_is_refused(network, shop):
    shop.respond = lambda call: Answer(status=302, headers={"Location": "http://10.0.0.1/"})
    with pytest.raises(Blocked, match="was delivered"):
        await fetch("GET", "http://shop.test/")
    assert network.connections == [(PUBLIC, 80)]


async def test_name_that_turns_private_between_hops_is_refused(network, shop):
    def rebind(call):
        network.names["shop.test"] = ["10.0.0.1"]
        return Answer(status=302, headers={"Location": "/again"})

    shop.respond = rebind
    with pytest.raises(Blocked):
        await fetch("GET", "http://shop.test/")
    assert network.connections == [(PUBLIC, 80)]


@pytest.mark.parametrize("allowed", ["crm.test", "other, CRM.test ", "crm.test:80", "10.0.0.0/8"])
async def test_operator_can_allow_a_private_host(network, shop, monkeypatch, allowed):
    network.add("crm.test", shop, "10.0.0.5")
    monkeypatch.setenv("HWE_ALLOW_HOSTS", allowed)
    assert (await fetch("GET", "http://crm.test/")).is_success


@pytest.mark.parametrize("allowed", ["", "test", "crm.test:81", "10.1.0.0/16", "http://crm.test"])
async def test_allowing_one_host_allows_no_other(network, shop, monkeypatch, allowed):
    network.add("crm.test", shop, "10.0.0.5")
    monkeypatch.setenv("HWE_ALLOW_HOSTS", allowed)
    with pytest.raises(Blocked):
        await fetch("GET", "http://crm.test/")
    assert shop.count == 0


async def test_streaming_client_is_guarded_and_ignores_proxies(network, shop, monkeypatch):
    network.add("127.0.0.1", shop, "127.0.0.1", shop.port)
    monkeypatch.setenv("HTTP_PROXY", shop.url)
    async with httpx2.AsyncClient(transport=GuardedTransport()) as client:
        with pytest.raises(Blocked):
            await client.get(f"{shop.url}/direct")
        monkeypatch.setenv("HWE_ALLOW_HOSTS", "127.0.0.1")
        await client.get(f"{shop.url}/direct")
    await fetch("GET", f"{shop.url}/direct")
    assert [call.path for call in shop.calls] == ["/direct"] * 2  # a proxy is sent whole URLs
