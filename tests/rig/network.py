"""A make-believe network under the outbound guard.

Names and addresses here are only labels. Whatever the guard lets through, the one place that a
socket can open to is a loopback server that the test itself added.
"""

import socket
from ipaddress import ip_address

import httpcore2

from highway_engine.outbound import stream, transport

PUBLIC = "93.184.216.34"


class Network:
    def __init__(self, monkeypatch):
        self.names = {}
        self.lookups = []
        self.connections = []
        self._listeners = {}
        monkeypatch.setattr(transport, "resolve", self._resolve)
        monkeypatch.setattr(transport, "connect", self._connect)
        # Code that went around the guard altogether would end up here too.
        monkeypatch.setattr(httpcore2.AnyIOBackend, "connect_tcp", self._connect_directly)

    def add(self, name, server, address=PUBLIC, port=80):
        """Make a loopback server appear under a name, at an address and port."""
        self.names[name] = [address]
        self._listeners[address, port] = server.port

    async def _resolve(self, host, port):
        self.lookups.append(host)
        if host in self.names:
            return self.names[host]
        try:
            return [str(ip_address(host))]
        except ValueError:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name") from None

    async def _connect(self, address, port, timeout):
        self.connections.append((address, port))
        if (address, port) not in self._listeners:
            raise httpcore2.ConnectError("connection refused")
        real_port = self._listeners[address, port]
        return await stream.connect("127.0.0.1", real_port, timeout)

    async def _connect_directly(self, host, port, timeout=None, **_):
        return await self._connect(host, port, timeout)
