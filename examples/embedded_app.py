"""A FastAPI application with the engine inside: `uvicorn examples.embedded_app:app`."""

import secrets

from fastapi import FastAPI, Request, Response

from highway_engine import Agent, EngineApp, ToolContext, User, tool


@tool
async def my_plan(ctx: ToolContext) -> str:
    """Look up the customer's plan."""
    return f"{ctx.user_id} is on the {ctx.context['plan']} plan."


Agent("account", "Answer questions about the customer's account.", tools=[my_plan])

sessions: dict[str, str] = {}


async def sign_in(request: Request) -> User | None:
    user_id = sessions.get(request.cookies.get("session", ""))
    return User(user_id, workflows=["account"], context={"plan": "free"}) if user_id else None


engine = EngineApp(tenant_id="shop", sign_in=sign_in)
app = FastAPI(lifespan=engine.lifespan)
app.mount("/agents", engine)


@app.post("/login")
async def log_in(response: Response) -> str:
    """Makes every visitor a new guest. Your application has a real sign-in here."""
    session = secrets.token_urlsafe()
    sessions[session] = f"guest-{secrets.token_hex(4)}"
    response.set_cookie("session", session, httponly=True)
    return sessions[session]


@app.post("/logout")
async def log_out(request: Request) -> None:
    sessions.pop(request.cookies.get("session", ""), None)
