"""Agents whose tools use files, memory, progress and checkpoints."""

import asyncio
import time
from pathlib import Path

from highway_engine import Agent, File, ToolContext, memory_tool, tool
from tests.files.samples import png


@tool
def draw_chart(seed: int) -> File:
    """Draw a chart."""
    return File(png(seed), name="chart.png")


@tool
async def make_report() -> dict:
    """Make a report."""
    return {
        "rows": 2,
        "files": [File("a;ü\n".encode(), name="r.csv"), File(b"PK\3\4\0\0", name="r.zip")],
    }


@tool
async def measure_file(ctx: ToolContext, file_id: str) -> int:
    """Count a file's bytes."""
    return len((await ctx.read_file(file_id)).data)


@tool
def count_visit(ctx: ToolContext) -> int:
    """Count a visit. It is a plain function, so it awaits nothing."""
    visits = ctx.memory.get("visits", 0) + 1
    ctx.memory.set("visits", visits)
    return visits


@tool
async def export_pages(ctx: ToolContext, folder: str, pages: int) -> int:
    """Export pages. Each waits until the test has made a file with its number."""
    for page in range(await ctx.load_checkpoint(0), pages):
        await ctx.progress(f"Page {page}", page, pages)
        while not Path(folder, str(page)).exists():
            await asyncio.sleep(0.01)
        with Path(folder, "exported").open("a") as exported:
            exported.write(f"{page} ")
        await ctx.save_checkpoint(page + 1)
    return pages


@tool
def chatter(ctx: ToolContext, reports: int) -> int:
    """Report far too often."""
    for number in range(1, reports + 1):
        ctx.progress(done=number)
        time.sleep(0)
    ctx.save_checkpoint(reports)
    return ctx.load_checkpoint()


helper = Agent("equipped_helper", "You help.", tools=[chatter], grounding=False)

Agent(
    "equipped",
    "You have many tools.",
    tools=[
        draw_chart,
        make_report,
        measure_file,
        count_visit,
        export_pages,
        chatter,
        memory_tool,
        helper,
    ],
    grounding=False,
)
