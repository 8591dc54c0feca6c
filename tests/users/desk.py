from highway_engine import Agent, ToolContext, current_step, tool, workflow


@tool
def my_plan(ctx: ToolContext) -> dict:
    """The customer's plan."""
    return {"user": ctx.user_id, "plan": ctx.context["plan"]}


desk = Agent("desk", "Help the customer.", tools=[my_plan])


def step_user():
    return current_step().run.user_id


@workflow
async def who(ctx, depth=0):
    ctx.context["plan"] = "changed"
    seen = [ctx.user_id, await ctx.step("look", step_user), ctx.context.get("plan")]
    return await ctx.child(who, depth=depth - 1) if depth else seen
