import gzip
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from highway_engine.core.errors import Interrupted, InvalidInput, LimitExceeded
from highway_engine.outbound import Unreachable, fetch, transport
from tests.rig.bookings import Answer, Bookings

CREDENTIALS = {"Authorization": "Bearer abc", "X-Api-Key": "abc"}


@pytest.fixture
def other(network):
    with Bookings() as server:
        network.add("other.test", server, "93.184.216.35")
        yield server


def redirect_to(location, status=302):
    moved = Answer(status=status, headers={"Location": location})
    return lambda call: moved if call.path == "/" else Answer("arrived")


async def test_credentials_follow_a_redirect_within_the_origin(shop):
    shop.respond = redirect_to("/next", 307)
    response = await fetch("POST", "http://shop.test/", headers=CREDENTIALS, content=b"order")
    assert response.json() == "arrived"
    assert (shop.calls[1].headers["X-Api-Key"], shop.calls[1].body) == ("abc", b"order")


async def test_credentials_do_not_follow_a_redirect_to_another_origin(shop, other):
    shop.respond = redirect_to("http://other.test/", 303)
    await fetch("POST", "http://me:abc@shop.test/", headers={"X-Api-Key": "abc"}, content=b"order")
    assert shop.calls[0].headers["Authorization"] == "Basic bWU6YWJj"
    [call] = other.calls
    assert (call.method, call.body) == ("GET", b"")
    assert {name.lower() for name in call.headers} == {
        "host",
        "accept",
        "accept-encoding",
        "user-agent",
    }


async def test_body_is_not_sent_on_to_another_origin(shop, other):
    shop.respond = redirect_to("http://other.test/", 307)
    response = await fetch("POST", "http://shop.test/", content=b"order")
    assert (response.status_code, other.count) == (307, 0)


@pytest.mark.parametrize("location", ["ftp://shop.test/", "http://shop.test:port/"])
async def test_redirect_to_no_web_address_is_the_answer(shop, location):
    shop.respond = redirect_to(location)
    assert (await fetch("GET", "http://shop.test/")).status_code == 302


async def test_endless_redirects_end(shop):
    shop.respond = redirect_to("/")
    with pytest.raises(LimitExceeded, match="redirected"):
        await fetch("GET", "http://shop.test/")


async def test_size_cap_counts_bytes_after_decompression(shop):
    packed = gzip.compress(b"a" * 100_000)
    shop.respond = lambda call: Answer(packed, headers={"Content-Encoding": "gzip"})
    assert (await fetch("GET", "http://shop.test/", max_bytes=100_000)).text == "a" * 100_000
    with pytest.raises(LimitExceeded, match="status 200"):
        await fetch("GET", "http://shop.test/", max_bytes=99_999)


async def test_answer_packed_in_layers_is_not_unpacked(shop):
    packed = gzip.compress(gzip.compress(b"") + bytes(100_000))  # padding, which yields nothing
    shop.respond = lambda call: Answer(packed, headers={"Content-Encoding": "gzip, gzip"})
    with pytest.raises(Interrupted, match="more than once"):
        await fetch("GET", "http://shop.test/")


@pytest.mark.parametrize("answer", [None, Answer(b"half", headers={"Content-Length": 100})])
async def test_lost_answer_is_an_unknown_outcome(shop, answer):
    shop.respond = lambda call: answer
    with pytest.raises(Interrupted):
        await fetch("POST", "http://shop.test/")


async def test_time_out_after_sending_is_an_unknown_outcome(shop):
    shop.hang()
    with pytest.raises(Interrupted, match="1 s passed"):
        await fetch("POST", "http://shop.test/", timeout=1)


@pytest.mark.parametrize("url", ["http://shop.test:81/", "http://nowhere.test/"])
async def test_request_that_never_left_is_safe_to_retry(shop, url):
    with pytest.raises(Unreachable):
        await fetch("POST", url)


@pytest.mark.parametrize("url", ["", "shop.test", "ftp://shop.test", "http://shop.test:99999"])
async def test_bad_url_is_refused(url):
    with pytest.raises(InvalidInput, match="http://"):
        await fetch("GET", url)


async def test_certificate_is_checked_against_the_name(network, tmp_path, monkeypatch):
    pem = tmp_path / "shop.pem"
    pem.write_bytes(self_signed("shop.test"))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(pem)
    monkeypatch.setattr(transport, "_tls", lambda: ssl.create_default_context(cafile=pem))
    with Bookings(tls=serving) as server:
        network.add("shop.test", server, port=443)
        network.add("impostor.test", server, port=443)
        assert (await fetch("GET", "https://shop.test/")).is_success
        with pytest.raises(Unreachable, match="certificate"):
            await fetch("GET", "https://impostor.test/")


def self_signed(host):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM) + private
