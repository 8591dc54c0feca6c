import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import decode, encode, restore
from highway_engine.tools import ToolSpec, parse_tool_specs

HTTP = {"url": "https://shop.test/tickets"}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({}, "", "exactly one"),
        ({"http": HTTP, "function": "f"}, "", "exactly one"),
        ({"http": HTTP, "name": "two words"}, ".name", "letters"),
        ({"http": HTTP, "confrim": True}, "", "Did you mean 'confirm'"),
        ({"http": HTTP, "confirm": "no"}, ".confirm", "bool"),
        ({"http": HTTP, "timeout": 0}, ".timeout", "> 0"),
        ({"http": HTTP, "parameters": {"type": "string"}}, ".parameters", "object"),
        ({"http": HTTP, "parameters": {"required": "city"}}, ".parameters", "JSON Schema"),
        ({"http": {"url": "shop.test"}}, ".http", "https://"),
        ({"http": {"url": "https://{{arguments.city}}.test/"}}, ".http", "host"),
        ({"http": {"url": "https://shop.test{{arguments.city}}"}}, ".http", "host"),
        ({"http": {"url": "{{arguments.city}}"}}, ".http", "host"),
        ({"http": {"url": "https://shop.test/{{arguments.town}}"}}, ".http", "'town'"),
        ({"http": {"url": "https://shop.test/{{city}}"}}, ".http", "{{arguments.NAME}}"),
        ({"http": HTTP | {"headers": {"Bad Name": "x"}}}, ".http", "header"),
        ({"mcp": HTTP | {"command": "server"}}, ".mcp", "command"),
        ({"python": "x = 1\ndef run(:"}, ".python", "line 2"),
        ({"python": "def main(city): pass"}, ".python", "define `run`"),
        ({"python": "def run(): pass"}, ".python", "city"),
        ({"python": "x = " + "1+" * 100_000 + "1"}, ".python", "cannot be parsed"),
        ({"python": "def run(city): pass", "reads": ["Nope"]}, ".reads", "'Nope'"),
    ],
)
def test_fault_is_named_with_its_place(fields, field, words):
    with pytest.raises(InvalidInput) as caught:
        parse_tool_specs([{"name": "Tool", "parameters": CITY} | fields])
    [fault] = caught.value.details
    assert fault["field"] == f"tools[0]{field}"
    assert words in fault["message"]


def test_names_must_differ():
    with pytest.raises(InvalidInput, match="also named"):
        parse_tool_specs([{"name": "Tool", "http": HTTP}] * 2)


def test_schema_whose_references_multiply_is_refused():
    steps = {f"s{n}": {"allOf": [{"$ref": f"#/$defs/s{n + 1}"}] * 2} for n in range(40)}
    parameters = {"$ref": "#/$defs/s0", "$defs": steps | {"s40": {}}}
    with pytest.raises(InvalidInput, match="100,000 values"):
        parse_tool_specs([{"name": "Tool", "http": HTTP, "parameters": parameters}])


def test_schema_cannot_refer_to_a_file_or_a_url(tmp_path, shop):
    file = tmp_path / "schema.json"
    file.write_text("{}")
    for target in (file.as_uri(), shop.url):
        with pytest.raises(InvalidInput, match="JSON Schema"):
            parse_tool_specs([{"name": "Tool", "http": HTTP, "parameters": {"$ref": target}}])
    assert shop.count == 0


@pytest.mark.parametrize(
    ("fields", "repeatable"),
    [
        ({"http": HTTP}, False),
        ({"http": HTTP | {"method": "PATCH"}}, False),
        ({"http": HTTP | {"method": "PUT"}}, True),
        ({"http": HTTP | {"method": "GET"}, "confirm": True}, False),
        ({"http": HTTP | {"method": "GET"}, "repeatable": False}, False),
        ({"http": HTTP, "confirm": True, "repeatable": True}, True),
        ({"mcp": HTTP}, False),
        ({"mcp": HTTP, "repeatable": True}, True),
    ],
)
def test_tool_that_could_act_twice_is_unrepeatable_by_default(fields, repeatable):
    [tool] = parse_tool_specs([{"name": "Tool"} | fields])
    assert tool.is_repeatable is repeatable
    assert restore(decode(encode(tool)), ToolSpec) == tool
