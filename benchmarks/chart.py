"""Draws the comparison as SVG. Arguments: the JSON of `compare --save`, and the file to write."""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

ENGINES = {
    "highway": "Highway Engine",
    "restate": "Restate",
    "absurd": "Absurd",
    "langgraph": "LangGraph",
    "temporal": "Temporal (dev server)",
    "dbos": "DBOS",
}
PANELS = {
    "turns_per_s": "Turns a second",
    "steps_per_s": "Durable steps a second",
    "turn_ms": "One turn in ms (less is better)",
}
LEFT, TOP, PANEL, BAR, ROW = 160, 44, 240, 170, 28


def shapes(results: dict[str, dict[str, list[float]]]) -> Iterator[str]:
    for row, label in enumerate(ENGINES.values()):
        yield f'<text x="{LEFT - 12}" y="{TOP + row * ROW + 14}" text-anchor="end">{label}</text>'
    for column, (figure, title) in enumerate(PANELS.items()):
        x = LEFT + column * PANEL
        yield f'<text x="{x}" y="28" font-weight="600">{title}</text>'
        medians = [statistics.median(results[engine][figure]) for engine in ENGINES]
        for row, median in enumerate(medians):
            y, width = TOP + row * ROW, round(BAR * median / max(medians))
            colour = "#a9b1ba" if row else "#05794f"
            value = f"{median:,.0f}" if median > 99 else f"{median:.1f}"
            yield f'<rect x="{x}" y="{y}" width="{width}" height="18" rx="3" fill="{colour}"/>'
            yield f'<text x="{x + width + 6}" y="{y + 14}">{value}</text>'


size = f'width="{LEFT + PANEL * len(PANELS)}" height="{TOP + ROW * len(ENGINES) + 8}"'
lines = [
    f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
    f'<rect {size} fill="#fff"/>',
    *shapes(json.loads(Path(sys.argv[1]).read_text())),
    "</svg>\n",
]
Path(sys.argv[2]).write_text("\n".join(lines))
