"""A TCP proxy on loopback in front of an embedded PostgreSQL, for the faults of a network."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from highway_engine.store.embedded.supervisor import SOCKET


class Proxy(socketserver.ThreadingTCPServer):
    """Clients connect to `url`. To hurt one client alone, give it a proxy of its own."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, database_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Link)
        self.port = self.server_address[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}{urlsplit(database_url).path}"
        self.target = _socket_path(database_url)
        self.links: set[_Link] = set()
        self.is_away = False
        self.lost: list[str] = []
        """The markers of `lose_answer` that have been met."""
        self._markers: list[bytes] = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def move_to(self, database_url: str) -> None:
        """As when a DNS name moves: new connections go there, and open ones stay as they are."""
        self.target = _socket_path(database_url)

    def silence(self) -> None:
        """Open connections carry nothing more, not even a hang-up. New ones work."""
        for link in list(self.links):
            link.is_silent = True

    def cut_silent(self) -> None:
        """Both ends of each silent connection learn at last that it is dead."""
        for link in list(self.links):
            if link.is_silent:
                link.cut()

    def lose_answer(self, *markers: str) -> None:
        """The first exchange that holds a marker reaches the server, and its answer is lost."""
        self._markers += [marker.encode() for marker in markers]

    def go_away(self) -> None:
        """Cut every connection, and each new one until `come_back`."""
        self.is_away = True
        for link in list(self.links):
            link.cut()

    def come_back(self) -> None:
        self.is_away = False

    def close(self) -> None:
        self.go_away()
        self.shutdown()
        self.server_close()

    def should_lose_answer(self, data: bytes) -> bool:
        if not self._markers:
            return False
        with self._lock:
            for marker in self._markers:
                if marker in data:
                    self._markers.remove(marker)
                    self.lost.append(marker.decode())
                    return True
        return False


class _Link(socketserver.BaseRequestHandler):
    """One client's connection, with a thread for each direction."""

    server: Proxy

    def handle(self) -> None:
        self.is_silent = self._loses_answer = False
        self._was_cut = threading.Event()
        with socket.socket(socket.AF_UNIX) as self._database, suppress(OSError):
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._database.connect(self.server.target)
            self.server.links.add(self)
            if not self.server.is_away:
                threading.Thread(target=self._pass_answers, daemon=True).start()
                self._pass_requests()
            self._disconnect()
            self._was_cut.wait()
            self.server.links.discard(self)

    def cut(self) -> None:
        for end in (self.request, self._database):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._was_cut.set()

    def _pass_requests(self) -> None:
        with suppress(OSError):
            while data := self.request.recv(2**16):
                if not self.is_silent:
                    self._loses_answer |= self.server.should_lose_answer(data)
                    self._database.sendall(data)

    def _pass_answers(self) -> None:
        with suppress(OSError):
            while data := self._database.recv(2**16):
                if self._loses_answer or self.server.should_lose_answer(data):
                    break
                if not self.is_silent:
                    self.request.sendall(data)
        self._disconnect()

    def _disconnect(self) -> None:
        if not self.is_silent:
            self.cut()


def _socket_path(database_url: str) -> str:
    (folder,) = parse_qs(urlsplit(database_url).query)["host"]
    return f"{folder}/{SOCKET}"
