"""Turns a command with placeholders into a script that contains none of their values.

Each placeholder becomes a reference to a variable, whose content a shell never parses. The quotes
around a placeholder are tracked only to quote that reference, so that it expands to one exact word.
"""

import re

from highway_engine.core.errors import InvalidInput
from highway_engine.tools.builtin.parameters import CodeTemplate
from highway_engine.tools.http import as_text

_PLACEHOLDER = "\0"  # no command can contain it
_TOKEN = re.compile(
    r"""\\[^\0] | \$?\(\( | \$\( | <<< | (?<![^\s;&|(])\#[^\n]*
      | <<(?P<tabs>-?)[ \t]*(?P<quote>['"\\]?)(?P<end>[\w.-]+)['"]? | .""",
    re.VERBOSE | re.DOTALL,
)
_HEREDOC, _ARITHMETIC = "<<", "(("
_QUOTING = {"'": """'"{}"'""", '"': "{}", _HEREDOC: "{}", _ARITHMETIC: "{}"}


def script_for(command: CodeTemplate) -> tuple[str, dict[str, str]]:
    """The script, and the environment that passes it the values."""
    values = [as_text(value) for value in command.values]
    if any(_PLACEHOLDER in text for text in command.text + values):
        raise InvalidInput("A shell command and its values cannot contain NUL.")
    if not values:
        return command.text[0], {}
    # Moved out of the environment at once, so that the command's programs find it empty.
    moves = "".join(f"_hwe{n}=$HWE{n}; unset HWE{n}; " for n in range(len(values)))
    script = _ScriptWriter(values).rewrite(_PLACEHOLDER.join(command.text), "")
    return moves + script, {f"HWE{n}": value for n, value in enumerate(values)}


class _ScriptWriter:
    def __init__(self, values: list[str]) -> None:
        self._values = enumerate(values)

    def rewrite(self, text: str, outermost: str) -> str:
        within, position = [outermost], 0
        written: list[str] = []
        documents: list[re.Match[str]] = []
        while found := _TOKEN.match(text, position):
            token, is_code = found[0], within[-1] not in _QUOTING
            # Inside quotes, what looks like a comment, a here-document or an escape is not one.
            if not is_code and (token[0] in "#<(" or within[-1] == "'"):
                token = token[0]
            position += len(token)
            if token == _PLACEHOLDER:
                written.append(self._reference(within, written))
            elif is_code and token[0] == "#":
                written.append(re.sub(_PLACEHOLDER, lambda _: self._reference([""], []), token))
            elif is_code and found["end"]:
                documents.append(found)
                written.append(f"<<{found['tabs']} {found['end']}")
            else:
                written.append(token)
                _track_nesting(token, within)
            while token == "\n" and is_code and documents:
                body, position = self._document(documents.pop(0), text, position)
                written.append(body)
        return "".join(written)

    def _reference(self, within: list[str], written: list[str]) -> str:
        number, value = next(self._values)
        if _ARITHMETIC in within and not re.fullmatch(r"-?[0-9]+", value):
            # The one place where a shell does evaluate a variable's content.
            raise InvalidInput("A value in shell arithmetic must be a whole number.")
        if written[-1:] in (["\\"], ["$"]) and within[-1] != "'":
            written[-1] = "\\" + written[-1]  # or it would change the reference
        return _QUOTING.get(within[-1], '"{}"').format(f"${{_hwe{number}}}")

    def _document(self, opening: re.Match[str], text: str, start: int) -> tuple[str, int]:
        """A here-document. A quoted one expands no variable, so it is unquoted and escaped."""
        indent = "\t*" if opening["tabs"] else ""
        last_line = re.compile(rf"^{indent}{re.escape(opening['end'])}$\n?|\Z", re.MULTILINE)
        end = next(last_line.finditer(text, start))
        body = text[start : end.start()]
        if opening["quote"]:
            body = re.sub(r"[\\$`]", r"\\\g<0>", body)
        return self.rewrite(body, _HEREDOC) + end[0], end.end()


def _track_nesting(token: str, within: list[str]) -> None:
    """Keep the stack of open quotes and brackets."""
    inner = within[-1]
    if token == {"(": ")", _ARITHMETIC: ")"}.get(inner, inner):
        within.pop()
    elif inner == "'":
        return
    elif token in ("$((", "(("):
        within += [_ARITHMETIC, _ARITHMETIC]
    elif token in ("$(", "`"):
        within.append(token[-1])
    elif token == "(" and inner == _ARITHMETIC:
        within.append(_ARITHMETIC)
    elif token in ("'", '"', "(") and inner not in _QUOTING:
        within.append(token)
