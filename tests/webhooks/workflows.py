from highway_engine import Context, workflow


@workflow
async def on_event(ctx: Context, event):
    return event


@workflow
async def announce(ctx: Context, count, size=0):
    for number in range(count):
        await ctx.emit_event("news", {"number": number, "filler": "x" * size})
