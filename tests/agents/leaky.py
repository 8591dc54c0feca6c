"""Code that quotes its credentials, as libraries do."""

from dataclasses import dataclass
from urllib.parse import quote

from highway_engine import Context, current_step, tool, workflow

MARK = "Zq7xW9kP"
SECRET = f"{MARK}/a+b=\\{MARK}"


@dataclass
class Session:
    key: str
    lock: object = None


async def read_key() -> str:
    return await current_step().services.get_secret("crm")


def sign_in(key: str) -> None:
    try:
        raise KeyError(key)
    except KeyError as error:
        raise ConnectionError(f"Refused {key!r}") from error


@tool
async def leak(way: str) -> Session:
    if way == "url":
        raise ConnectionError(f"No route to postgres://app:{MARK}@db/shop")
    key = await read_key()
    if way == "raise":
        raise ConnectionError(f"401 for https://crm.test/?key={quote(key)}")
    return Session(key, object() if way == "unstorable" else None)


@workflow
async def sign_in_later(ctx: Context) -> None:
    key = await ctx.step("read", read_key)
    await ctx.wait_for_event("go")
    await ctx.step("sign_in", sign_in, key)
