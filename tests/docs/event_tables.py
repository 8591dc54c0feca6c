"""`python -m tests.docs.event_tables` writes the events page's tables from the events' structs.

Each table lies between two comments, and the first of them lists its types.
"""

import inspect
import re
from collections import defaultdict

import msgspec

from highway_engine.api.docstrings import field_docstrings
from highway_engine.event_catalog import ENGINE_EVENTS
from tests.docs.pages import ROOT

PAGE = ROOT / "docs/reference/events.md"
TABLE = re.compile(r"(<!-- generated for ([\w\s]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_fresh_tables(page):
    return TABLE.sub(lambda found: found[1] + tables_of(found[2].split()) + found[3], page)


def tables_of(types):
    rows, noted = [], defaultdict(list)
    for type in types:
        struct = ENGINE_EVENTS[type]
        fields = [label_of(field, struct) for field in msgspec.structs.fields(struct)]
        rows.append([f"`{type}`", ", ".join(fields), inspect.getdoc(struct)])
        for note in field_docstrings(struct).items():
            noted[note].append(f"`{type}`")
    notes = [[f"`{name}`", ", ".join(owners), text] for (name, text), owners in noted.items()]
    tables = table(["Type", "Payload", "Meaning"], rows) + table(["Field", "Of", "Meaning"], notes)
    return f"{tables}\n"


def label_of(field, struct):
    is_omitted = struct.__struct_config__.omit_defaults or field.default is msgspec.UNSET
    return f"`{field.name}`?" if is_omitted and not field.required else f"`{field.name}`"


def table(heads, rows):
    head, *body = [
        f"| {' | '.join(' '.join(cell.split()).removesuffix('.') for cell in row)} |\n"
        for row in [heads, *rows]
    ]
    return f"\n{head}{'|---' * len(heads)}|\n{''.join(body)}" if rows else ""


if __name__ == "__main__":
    PAGE.write_text(with_fresh_tables(PAGE.read_text()))
