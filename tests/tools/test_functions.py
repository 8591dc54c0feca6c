import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import httpx2
import pydantic
import pytest

from highway_engine.core.errors import Forbidden, Interrupted, InvalidInput, NotFound
from highway_engine.core.json_schema import violations
from highway_engine.core.steps import current_step
from highway_engine.tools import parse_tool_specs, schema_of, spec_of, tool
from highway_engine.tools.builtin import run_builtin


@dataclass
class Guest:
    name: str


class Card(pydantic.BaseModel):
    holder: Guest


@dataclass
class Folder:
    children: list["Folder"]


@tool
def reserve_table(day: date, guest: Guest, area: Literal["bar", "garden"] = "bar"):
    """Reserve a table.

    Args:
        day: When to come
    """
    return [day.year, guest.name, area, threading.current_thread() is threading.main_thread()]


@tool(name="charge_card", confirm=True)
async def charge(card: Annotated[Card, "The card to charge"]):
    return [card.holder.name, current_step().idempotency_key]


def test_schema_comes_from_hints_and_docstring():
    spec = spec_of(reserve_table)
    assert (spec.name, spec.description) == ("reserve_table", "Reserve a table.")
    assert spec.parameters["required"] == ["day", "guest"]
    day, guest, area = spec.parameters["properties"].values()
    assert day == {"type": "string", "format": "date", "description": "When to come"}
    assert guest["properties"] == {"name": {"type": "string"}}
    assert (area["enum"], area["default"]) == (["bar", "garden"], "bar")
    assert spec_of(charge).parameters["properties"]["card"]["description"] == "The card to charge"


def test_type_that_contains_itself_has_a_working_schema():
    [fault] = violations(schema_of(Folder), {"children": [{"children": [{"children": 1}]}]})
    assert fault["field"] == "children.0.children.0.children"


def test_function_that_cannot_be_described_is_refused():
    def spread(*names): ...
    def opaque(event: threading.Event): ...

    for function, words in [(spread, "named parameters"), (opaque, "no JSON Schema")]:
        with pytest.raises(InvalidInput, match=words):
            tool(function)


@pytest.mark.parametrize("name", ["charge_card", f"{__name__}.charge"])
def test_definition_inherits_what_the_function_says_of_itself(name):
    [declared] = parse_tool_specs([{"name": "Pay", "function": name}])
    assert (declared.name, declared.confirm) == ("Pay", True)
    assert declared.parameters == spec_of(charge).parameters


async def test_plain_function_gets_rich_values_and_a_thread(call):
    result = await call({"function": "reserve_table"}, day="2031-03-03", guest={"name": "A"})
    assert result == [2031, "A", "bar", False]


async def test_async_function_can_see_its_step(call, step):
    result = await call({"function": "charge_card"}, card={"holder": {"name": "A"}})
    assert result == ["A", step.idempotency_key]


async def test_definition_cannot_loosen_a_functions_schema(call):
    with pytest.raises(InvalidInput, match="area"):
        await call({"function": "reserve_table"}, day="2031-03-03", guest={"name": "A"}, area="x")


async def test_definition_cannot_waive_a_functions_confirmation(call, in_step):
    card = {"holder": {"name": "A"}}
    with pytest.raises(Forbidden):
        await call({"function": "charge_card", "confirm": False}, card=card)
    with pytest.raises(Forbidden):
        await in_step(run_builtin, "tools.python.run", {"function": "charge_card", "args": [card]})


async def test_task_can_call_a_registered_function_by_its_path(in_step):
    arguments = {
        "function": f"{__name__}.reserve_table",
        "args": ["2031-03-03"],
        "kwargs": {"guest": {"name": "A"}},
    }
    assert (await in_step(run_builtin, "tools.python.run", arguments))[:2] == [2031, "A"]


async def test_unrepeatable_function_that_got_no_answer_may_have_acted(call, shop):
    @tool(repeatable=False)
    def pay_at(url: str):
        httpx2.post(url, timeout=0.2, trust_env=False)

    shop.hang()
    with pytest.raises(Interrupted, match="ReadTimeout"):
        await call({"function": "pay_at"}, url=shop.url)
    with pytest.raises(httpx2.UnsupportedProtocol):
        await call({"function": "pay_at"}, url="nowhere")


async def test_only_registered_functions_can_be_called(call):
    with pytest.raises(NotFound, match="hwe worker --import"):
        await call({"function": "os.getcwd"})


def test_model_cannot_be_left_to_name_the_function():
    with pytest.raises(InvalidInput, match="own name"):
        parse_tool_specs([{"name": "Anything", "function": "tools.python.run"}])
