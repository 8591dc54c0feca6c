from highway_engine import Context, Retry, tool, workflow


@tool
def look_up(words: str) -> str:
    """Find something."""
    return words


def choke(words):
    try:
        return {}[words]
    except KeyError as error:
        raise ValueError(f"Cannot use {words}") from error


@workflow
async def choking(ctx: Context, words, attempts=1):
    await ctx.step("choke", choke, words, retry=Retry(attempts, delay=0))
