"""Hosts in network namespaces, on a bridge that leads nowhere else. It needs root."""

import ctypes
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.rig import eventually

_CLONE_NEWNET = 0x40000000
_FILTER = """
table ip faults {
    set unreachable { type ipv4_addr; }
    chain input { type filter hook input priority 0; ip saddr @unreachable drop; }
}
"""


class Host:
    def __init__(self, network, name, address):
        self.name, self.address = name, address
        self.namespace = f"hwe-{network.id}-{name}"
        self._network = network
        subprocess.run(["ip", "netns", "add", self.namespace], check=True)
        network.callback(subprocess.run, ["ip", "netns", "delete", self.namespace])
        self.run("ip link set lo up")
        self.run("nft -f -", input=_FILTER)

    def run(self, command, **options):
        with self.entered():
            subprocess.run(command.split(), check=True, text=True, **options)

    def start(self, *command, **options):
        """Like a container, it sees no other host's processes. It ends with the network."""
        apart = "unshare", "--pid", "--mount-proc", "--uts", "--kill-child"
        named = "sh", "-c", f'hostname {self.name} && exec "$@"', "sh"
        with self.entered(), (self._network.folder / f"{self.name}.log").open("ab") as log:
            process = subprocess.Popen(
                [*apart, *named, *command], stdin=subprocess.PIPE, stdout=log, stderr=log, **options
            )
        self._network.enter_context(process)
        self._network.callback(process.kill)
        return process

    @contextmanager
    def entered(self):
        """This thread is on the host, and so are the threads and processes that it starts."""
        with Path("/proc/thread-self/ns/net").open() as home:
            with Path("/run/netns", self.namespace).open() as away:
                _enter(away)
            try:
                yield
            finally:
                _enter(home)


class Network(ExitStack):
    """`hub` has the bridge, and is a host itself."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.id = secrets.token_hex(3)
        self._addresses = (f"10.77.0.{number}" for number in range(1, 255))

    def add_hub(self):
        self.hub = Host(self, "hub", next(self._addresses))
        self._add_bridge("lan")
        self.hub.run(f"ip address add {self.hub.address}/24 dev lan")
        return self.hub

    def add_host(self, name):
        host = Host(self, name, next(self._addresses))
        self.hub.run(f"ip link add name {name} type veth peer name eth0 netns {host.namespace}")
        self.hub.run(f"ip link set dev {name} master lan up")
        host.run(f"ip address add {host.address}/24 dev eth0")
        host.run("ip link set eth0 up")
        return host

    def delay(self, host, milliseconds, jitter):
        """Each way. The link goes through VDE's wirefilter, as not every kernel has netem."""
        bridge, near, far = (f"{host.name}-{part}" for part in ("br", "near", "far"))
        self._add_bridge(bridge)
        for tap, master in ((near, bridge), (far, "lan")):
            self.hub.run(f"ip tuntap add dev {tap} mode tap")
            self.hub.run(f"ip link set dev {tap} master {master} up")
        self.hub.run(f"ip link set dev {host.name} master {bridge}")
        switch = self.folder / bridge
        self.hub.start("vde_switch", "--hub", "--tap", near, "--sock", switch)
        eventually((switch / "ctl").exists)
        self.hub.start(
            "wirefilter", "-v", f"{switch}:tap://{far}", "-d", f"{milliseconds}+{jitter}"
        )

    def cut(self, one, other):
        """Packets between the two vanish."""
        self._change("add", one, other)

    def heal(self, one, other):
        self._change("delete", one, other)

    def _change(self, verb, one, other):
        for host, peer in ((one, other), (other, one)):
            host.run(f"nft {verb} element ip faults unreachable {{ {peer.address} }}")

    def _add_bridge(self, name):
        self.hub.run(f"ip link add name {name} type bridge")
        self.hub.run(f"ip link set dev {name} up")


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
