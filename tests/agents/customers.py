"""Tools, agents and workflows that close over a customer, and so share their names."""

from highway_engine import Agent, Context, tool, workflow


def orders_of(customer):
    @tool
    def my_orders() -> str:
        """List the customer's orders."""
        return f"orders of {customer}"

    return my_orders


def greeter_of(customer):
    @workflow
    async def greeter(ctx: Context) -> str:
        return f"Hello, {customer}"

    return greeter


greeters = {customer: greeter_of(customer) for customer in ("ann", "bob")}

for name in ("ann", "bob"):
    desk = Agent(f"desk_of_{name}", tools=[orders_of(name)])
    Agent(f"boss_of_{name}", tools=[desk.as_tool(name="desk")])


@tool
def balance() -> str:
    return "first"


Agent("first_teller", tools=[balance])


@tool
def balance() -> str:
    return "second"


@tool
def opening_hours() -> str:
    return "nine to five"


@tool(confirm=True)
def close_account() -> str:
    return "closed"


@workflow
async def personal(ctx: Context, customer: str, delegates: bool = False) -> str:
    @tool(name="close_account")
    def my_account() -> str:
        return f"account of {customer}"

    agent = Agent("desk_of_ann", f"You serve {customer}.", tools=[my_account])
    return (await (Agent("boss", tools=[agent]) if delegates else agent).chat(ctx))["response"]


@workflow
async def instructed(ctx: Context, customer: str) -> str:
    desk = Agent("desk", f"You serve {customer}.", tools=[opening_hours])
    return await Agent("boss", tools=[desk]).ask(ctx, "Go")


@workflow
async def greet_as_child(ctx: Context, customer: str, is_own: bool) -> str:
    return await ctx.child(greeter_of(customer) if is_own else greeters[customer])
