"""The console, the API reference and the timeline component: static files that need no token."""

from pathlib import Path

from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

FOLDER = Path(__file__).parent.parent / "console"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    # A page on any origin may import the component. The API's data has a policy of its own.
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class ConsoleFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


_files = ConsoleFiles(directory=FOLDER, html=True)

routes: list[BaseRoute] = [
    Route("/", RedirectResponse("console/")),
    Route("/console", RedirectResponse("console/")),
    Route("/api/v1/docs", RedirectResponse("console/reference.html")),
    Mount("/console", _files),
    # For a client that knows only API_URL.
    Mount("/api/v1/console", _files),
]
