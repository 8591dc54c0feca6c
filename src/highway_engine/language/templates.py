"""JSON values with `{{ }}` in their strings, at any depth."""

from dataclasses import dataclass

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import MAX_NESTING
from highway_engine.core.values import Json
from highway_engine.language.expressions import (
    Constant,
    Expression,
    Path,
    Resolver,
    StringTemplate,
)
from highway_engine.language.operations import SecretRef, as_text, metered
from highway_engine.language.parser import parse_text

MASK = "***"


@dataclass(frozen=True, slots=True)
class Items:
    items: list[Expression]

    def evaluate(self, names: Resolver) -> Json:
        return [item.evaluate(names) for item in self.items]


@dataclass(frozen=True, slots=True)
class Fields:
    fields: dict[str, Expression]

    def evaluate(self, names: Resolver) -> Json:
        return {metered(key): value.evaluate(names) for key, value in self.fields.items()}


class SecretSlot(msgspec.Struct):
    """A string in a tool's arguments that the step must complete with secrets."""

    keys: list[str | int]
    parts: list[str | SecretRef]


def parse_template(value: Json, reads: list[Path], depth: int = 0) -> Expression:
    """Parse every string in a value, and add the paths that they read to `reads`."""
    if depth > MAX_NESTING:
        raise InvalidInput(f"A value may nest at most {MAX_NESTING} deep.")
    if isinstance(value, str) and "{{" in value:
        return parse_text(value, reads)
    if isinstance(value, list):
        items = [parse_template(item, reads, depth + 1) for item in value]
        if not all(isinstance(item, Constant) for item in items):
            return Items(items)
    if isinstance(value, dict):
        fields = {key: parse_template(item, reads, depth + 1) for key, item in value.items()}
        if not all(isinstance(item, Constant) for item in fields.values()):
            return Fields(fields)
    return Constant(value)


def parse_program(source: str, reads: list[Path]) -> Expression:
    """Shell or Python text. It evaluates to `{text, values}`, so no value is pasted into code."""
    text = parse_text(source, reads, lenient=True)
    if not text.placeholders:
        return Constant(source)
    values = Items([StringTemplate(["", ""], [placeholder]) for placeholder in text.placeholders])
    return Fields({"text": Constant(text.literals), "values": values})


def mask_secrets(template: Expression, names: Resolver) -> tuple[Json, list[SecretSlot]]:
    """Evaluate a template with a mask in place of each secret, and say where the masks are."""
    slots: list[SecretSlot] = []

    def value_of(placeholder: Expression) -> Json:
        if isinstance(placeholder, Path):
            return placeholder.find(names)
        return placeholder.evaluate(names)

    def part_of(placeholder: Expression) -> str | SecretRef:
        value = value_of(placeholder)
        return value if isinstance(value, SecretRef) else as_text(value)

    def walk(node: Expression, keys: list[str | int]) -> Json:
        if isinstance(node, Fields):
            return {metered(key): walk(item, [*keys, key]) for key, item in node.fields.items()}
        if isinstance(node, Items):
            return [walk(item, [*keys, index]) for index, item in enumerate(node.items)]
        if not isinstance(node, StringTemplate):
            return node.evaluate(names)
        parts = [value_of(node.placeholders[0])] if node.is_one_placeholder else node.fill(part_of)
        if any(isinstance(part, SecretRef) for part in parts):
            slots.append(SecretSlot(keys, parts))
        elif node.is_one_placeholder:
            return metered(parts[0])
        return "".join(MASK if isinstance(part, SecretRef) else part for part in parts)

    return walk(template, []), slots
