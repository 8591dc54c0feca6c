"""A proxy on loopback in front of the test's database, which can lose an answer or go away."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit


def socket_folder(database_url):
    return parse_qs(urlsplit(database_url).query)["host"][0]


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, database_url):
        super().__init__(("127.0.0.1", 0), _Link)
        self.target = f"{socket_folder(database_url)}/.s.PGSQL.5432"
        self.url = f"postgresql://postgres@127.0.0.1:{self.server_address[1]}"
        self.url += urlsplit(database_url).path
        self.links = set()
        self.is_away = False
        self.lost = []
        self._doomed = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def lose_answer(self, *markers):
        """The first exchange that holds a marker reaches the server, and its answer is lost."""
        self._doomed += [marker.encode() for marker in markers]

    def go_away(self):
        self.is_away = True
        for link in list(self.links):
            link.cut()

    def come_back(self):
        self.is_away = False

    def close(self):
        self.go_away()
        self.shutdown()
        self.server_close()

    def dooms(self, data):
        with self._lock:
            for marker in self._doomed:
                if marker in data:
                    self._doomed.remove(marker)
                    self.lost.append(marker.decode())
                    return True
        return False


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        self.doomed = False
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with socket.socket(socket.AF_UNIX) as self.database:
            self.database.connect(self.server.target)
            self.server.links.add(self)
            if not self.server.is_away:
                threading.Thread(target=self.pass_answers, daemon=True).start()
                self.pass_requests()
            self.cut()
            self.server.links.discard(self)

    def pass_requests(self):
        with suppress(OSError):
            while data := self.request.recv(2**16):
                self.doomed |= self.server.dooms(data)
                self.database.sendall(data)

    def pass_answers(self):
        with suppress(OSError):
            while (data := self.database.recv(2**16)) and not (
                self.doomed or self.server.dooms(data)
            ):
                self.request.sendall(data)
        self.cut()

    def cut(self):
        for end in (self.request, self.database):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
