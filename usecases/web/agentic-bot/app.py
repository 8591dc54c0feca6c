"""Start the chat app from its folder: `python app.py`, or `flask run` while developing."""

from typing import TYPE_CHECKING

from agentic_bot.__main__ import main

if TYPE_CHECKING:
    from flask import Flask


def create_app() -> "Flask":
    # Imported here because `main` must patch sockets first.
    from agentic_bot import highway, web

    return web.create_app(highway.Highway.from_environment())


if __name__ == "__main__":
    main()
