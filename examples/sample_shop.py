"""The service behind the refund desk's tools. It has one order, and moves no money."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

ANSWERS = {
    ("GET", "/orders/A17"): {"item": "Kettle", "total": 34.5},
    ("POST", "/orders/A17/refund"): {"refunded": 34.5},
}


class Shop(BaseHTTPRequestHandler):
    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        found = ANSWERS.get((self.command, self.path.partition("?")[0]))
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(found or {"error": "There is no such order."}).encode())

    do_GET = do_POST = answer


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 9000), Shop).serve_forever()
