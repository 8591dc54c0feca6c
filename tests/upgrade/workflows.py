"""The code of the stored Python runs. It must not change, or they would rightly be parked."""

from highway_engine import Context, current_step, workflow


async def greet(name):
    return f"{await current_step().services.get_secret('greeting')} {name}"


@workflow
async def guest_list(ctx: Context):
    while (event := await ctx.wait_for_event("guest", "close")).name == "guest":
        ctx.append_variable("greeted", await ctx.step("greet", greet, event.payload))
        await event.reply(None)
        if not ctx.restored:
            await ctx.snapshot(True)
    return ctx.get_variable("greeted")
