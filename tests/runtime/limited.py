"""Workflows and tools whose calls to an outside service have limits."""

import asyncio

import httpx2

from highway_engine import Agent, Context, Limit, Retry, StepFailed, tool, workflow


async def post(url: str, customer: str = "") -> str:
    async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=None) as client:
        (await client.post(url, json={"customer": customer})).raise_for_status()
    return customer


@workflow
async def limited(
    ctx: Context,
    url: str,
    customers: list[str],
    concurrency: dict | None = None,
    rate: dict | None = None,
    timeout: float | None = None,
    attempts: int = 0,
) -> list[str]:
    """A call for each customer, all at once. It is unrepeatable, unless it has `attempts`."""

    async def call(customer):
        try:
            return await ctx.step(
                f"post {customer}",
                post,
                url,
                customer,
                concurrency=concurrency and Limit(**concurrency),
                rate=rate and Limit(**rate),
                timeout=timeout,
                retry=Retry(attempts, delay=0) if attempts else None,
                repeatable=bool(attempts),
                if_unknown="raise",
            )
        except StepFailed as error:
            return error.failure["code"]

    return await asyncio.gather(*map(call, customers))


@tool(concurrency=Limit(1, key="customer"))
async def notify(url: str, customer: str = "everybody") -> str:
    """Tell a customer."""
    return await post(url, customer)


notifier = Agent("notifier", "You notify customers.", tools=[notify])


async def nothing() -> None:
    pass


async def hourly(ctx: Context) -> float:
    began = ctx.now()
    for _ in range(5):
        await ctx.step("nothing", nothing, rate=Limit(2, per=3600))
    return (ctx.now() - began).total_seconds()
