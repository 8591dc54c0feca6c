from msgspec.structs import replace


async def guide(ask, request, today):
    return await ask(replace(request, tool_choice="none"))
