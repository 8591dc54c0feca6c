"""Reads a definition from a file: JSON, YAML or `highway_dsl` Python."""

import asyncio
import json
import re
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import MAX_BODY_BYTES
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.settings import Settings
from highway_engine.tools.dsl import dsl_to_json

MAX_YAML_VALUES = 1_000_000

# YAML 1.1 would also read no, 007, 12:30 and 2027-01-02 as something other than text.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_TAGGED_TYPES = {"int": int, "float": float, "bool": bool, "null": type(None)}
_UNTAGGED = ":plain"
_NEEDS_QUOTES = re.compile(r"[:-] +([*@`%])")


def read_definition(path: Path) -> Json:
    """The document in a file. Its suffix gives the format, and anything unknown is YAML."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BODY_BYTES + 1)
        if len(data) > MAX_BODY_BYTES:
            raise InvalidInput(f"The file is over the limit of {MAX_BODY_BYTES:,} bytes.")
        if not data.strip():
            raise InvalidInput("The file is empty.")
        match path.suffix.lower():
            case ".py":
                settings = Settings.from_environment().tools
                document = asyncio.run(dsl_to_json(decode_source(data), "", settings))
            case ".json":
                document = json.loads(data, object_pairs_hook=_object)
            case _:
                document = _YamlReader(data).read()
    except OSError as error:
        raise InvalidInput(f"The file cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise InvalidInput("The file nests too deeply.") from None
    except (UnicodeError, SyntaxError, yaml.reader.ReaderError) as error:  # all from decoding
        raise InvalidInput(f"The file is not UTF-8 text. Save it as UTF-8. ({error})") from None
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise InvalidInput(f"The file cannot be parsed: {cause}{_line_at(error, data)}") from None
    encode(document)  # refuses what JSON cannot hold, such as NaN
    return document


def _line_at(error: Exception, data: bytes) -> str:
    """The line with the error, quoted so that a tab or a no-break space shows."""
    number = getattr(error, "lineno", None)
    if mark := getattr(error, "problem_mark", None):
        number = mark.line + 1
    lines = data.decode(errors="replace").split("\n")
    if not number or number > len(lines):
        return ""
    quoted = f". That line is {lines[number - 1]!r:.100}"
    if isinstance(error, yaml.scanner.ScannerError) and (
        found := _NEEDS_QUOTES.search(lines[number - 1])
    ):
        return f"{quoted}. A value that begins with {found[1]} needs quotes around it."
    return quoted


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    fields: JsonObject = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key '{key}' appears twice in one object.")
        fields[key] = value
    return fields


def _plain_scalar(text: str) -> Json:
    return json.loads(text) if _NUMBER.fullmatch(text) else _WORDS.get(text.lower(), text)


def _tagged_scalar(node: yaml.Node) -> Json:
    where, tag = f"line {node.start_mark.line + 1}", node.tag.removeprefix("tag:yaml.org,2002:")
    if tag not in _TAGGED_TYPES or not isinstance(node, yaml.ScalarNode):
        raise ValueError(f"{where} has the tag {node.tag}. Remove it.")
    value = _plain_scalar(node.value)
    if tag == "float" and type(value) is int:
        return float(node.value)
    if type(value) is not _TAGGED_TYPES[tag]:
        raise ValueError(f"{where} has the tag !!{tag}, which {node.value!r:.80} does not fit.")
    return value


class _YamlReader(Composer, yaml.CBaseLoader):
    """The C parser for speed, under the Python composer, which cannot overflow the C stack."""

    def __init__(self, data: bytes) -> None:
        Composer.__init__(self)
        yaml.CBaseLoader.__init__(self, data)
        self._values = 0

    def read(self) -> Json:
        root = self.get_single_node()
        return root and self._value(root)

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> str:
        """Called for a node with no tag, which tells `5` from `!!str 5`."""
        return _UNTAGGED if kind is yaml.ScalarNode and implicit[0] else ":str"

    def _value(self, node: yaml.Node) -> Json:
        self._values += 1
        if self._values > MAX_YAML_VALUES:
            raise ValueError(f"with its aliases it has over {MAX_YAML_VALUES:,} values.")
        if not node.tag.endswith((_UNTAGGED, ":str", ":seq", ":map")):
            return _tagged_scalar(node)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        assert isinstance(node, yaml.ScalarNode)
        return _plain_scalar(node.value) if node.tag == _UNTAGGED else node.value

    def _mapping(self, node: yaml.MappingNode) -> JsonObject:
        where = f"line {node.start_mark.line + 1}"
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise ValueError(f"{where}: a value that begins with {{{{ needs quotes around it.")
        fields = _object([(key.value, self._value(value)) for key, value in node.value])
        merged = fields.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise ValueError(f"{where}: only mappings can be merged with <<.")
            fields = other | fields
        return fields
