"""Serve the app with gevent, where an open stream costs a greenlet and not a thread."""

import argparse
import signal
import sys

import gevent
from gevent import monkey


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="agentic-bot", description="The chat app. Set API_URL and API_TOKEN first."
    )
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", default=7823, type=int, help="default: %(default)s")
    options = parser.parse_args()

    # Sockets must be made cooperative before `requests` is imported.
    monkey.patch_all()
    from gevent.pywsgi import WSGIServer

    from agentic_bot.highway import BadSettings, Highway
    from agentic_bot.web import create_app

    try:
        app = create_app(Highway.from_environment())
    except BadSettings as error:
        sys.exit(str(error))
    try:
        server = WSGIServer((options.host, options.port), app, log=None)
        server.start()
    except (OSError, OverflowError) as error:
        sys.exit(
            f"Cannot listen on {options.host}:{options.port} ({error}). "
            "Choose another address with --host or --port."
        )
    for number in (signal.SIGINT, signal.SIGTERM):
        gevent.signal_handler(number, server.stop, 0)
    print(f"Chat app: http://{options.host}:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
