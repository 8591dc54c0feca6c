"""The site: a sign-in, a page, and the engine. Run `uvicorn examples.support_desk.web:app`."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from examples.support_desk.agent import support
from examples.support_desk.shop import Shop
from highway_engine import EngineApp, User

shop = Shop.open()


def signed_in_user(request: Request) -> User | None:
    """The engine asks this of each request, and confines it to that user's conversations."""
    if customer := shop.customer_of(request.cookies.get("session", "")):
        context = {"name": customer["name"], "plan": customer["plan"]}
        return User(customer["id"], workflows=[support.name], context=context)
    return None


async def log_in(request: Request) -> Response:
    """This is a PUT, which a form on another site cannot send."""
    password = (await request.body()).decode(errors="replace")
    session = await run_in_threadpool(shop.log_in, request.path_params["customer_id"], password)
    if session is None:
        return JSONResponse({"message": "The name or the password is wrong."}, 401)
    response = JSONResponse({})
    response.set_cookie("session", session, httponly=True, secure=request.url.scheme == "https")
    return response


def log_out(request: Request) -> Response:
    shop.log_out(request.cookies.get("session", ""))
    return JSONResponse({})


engine = EngineApp(tenant_id="shop", sign_in=signed_in_user)
app = Starlette(
    lifespan=engine.lifespan,
    routes=[
        Route("/session/{customer_id}", log_in, methods=["PUT"]),
        Route("/session", log_out, methods=["DELETE"]),
        Mount("/agents", engine),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ],
)
