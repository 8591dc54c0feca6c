import asyncio

import psutil
import pytest

from highway_engine.core.errors import Forbidden
from highway_engine.settings import ToolSettings
from highway_engine.tools import ToolInvocation, keep_result, parse_tool_specs
from highway_engine.tools.calls import MAX_KEPT_RESULTS
from highway_engine.tools.sandbox import MAX_PROCESSES, SandboxError, run_sandboxed
from highway_engine.tools.spec import ToolError

ON = ToolSettings(sandbox=True)


@pytest.mark.parametrize(
    "source",
    [
        "def run(text):\n    return {'echo': text}",
        "async def run(**given):\n    return {'echo': given['text']}",
        "import asyncio\nasync def run(text):\n return await asyncio.sleep(0.01, {'echo': text})",
        "\ufeffdef run(text):\r\n    return {'echo': text}\r\n",
    ],
)
async def test_arguments_go_in_and_json_comes_out(call, source):
    text = "'''\"\\ é 😀 {{x}}\n"
    assert await call({"python": source}, text=text) == {"echo": text}


async def test_tool_can_ask_about_its_call(call, step):
    about = await call({"python": "def run(call): return call"})
    assert " ".join(about) == "idempotency_key user_id context now today timezone results"
    assert about["now"].startswith(about["today"])
    assert about["idempotency_key"] == step.idempotency_key


async def test_value_error_is_a_refusal_in_the_tools_own_words(call):
    with pytest.raises(ToolError, match=r"^Sold out\.$"):
        await call({"python": "def run(): raise ValueError('Sold out.')"})


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("return {}['x']", r"KeyError.*line 2"),
        ("return 'x' * 10**9", "MemoryError"),
        ("return run()", "RecursionError"),
        ("print('x' * 2_000_000)", "MemoryError"),
        ("return 'x' * 17_000_000", "at most"),
        ("return {1}", "not JSON"),
        ("return float('nan')", "not JSON"),
        ("import socket", "ModuleNotFoundError"),
        ("import os; return os.getenv('HOME')", "not supported"),
    ],
)
async def test_fault_or_passed_limit_is_reported(call, statement, error):
    with pytest.raises((SandboxError, ToolError), match=error):
        await call({"python": f"def run():\n    {statement}"})


@pytest.mark.parametrize("statement", ["while True: pass", "import time; time.sleep(60)"])
async def test_time_is_limited(call, statement):
    with pytest.raises(SandboxError, match="TimeoutError"):
        await call({"python": f"def run():\n    {statement}", "timeout": 0.2})


async def test_files_are_out_of_reach(call, tmp_path):
    file = tmp_path / "private.txt"
    file.write_text("private")
    with pytest.raises(SandboxError, match="PermissionError"):
        await call({"python": "def run(path): return open(path).read()"}, path=str(file))


async def test_runs_share_nothing():
    source = "seen = []\nseen.append(_input)"
    outcomes = await asyncio.gather(
        *(run_sandboxed(source, "seen", n, settings=ON) for n in range(20))
    )
    assert [outcome.value for outcome in outcomes] == [[n] for n in range(20)]


async def test_cancelling_a_run_ends_its_process():
    before = set(psutil.Process().children())
    running = asyncio.create_task(run_sandboxed("while True: pass", seconds=300, settings=ON))
    while not (started := set(psutil.Process().children()) - before):
        await asyncio.sleep(0.01)
    running.cancel()
    while any(process.is_running() for process in started):
        await asyncio.sleep(0.01)
    with pytest.raises(asyncio.CancelledError):
        await running


async def test_one_tenants_slow_code_does_not_hold_up_another():
    sleep = "import time; time.sleep(60)"
    slow = [
        asyncio.create_task(run_sandboxed(sleep, tenant="a", settings=ON))
        for _ in range(MAX_PROCESSES)
    ]
    await asyncio.sleep(0)
    await run_sandboxed("1", tenant="b", settings=ON)
    for task in slow:
        assert task.cancel()  # false if it had ended
    await asyncio.wait(slow)


async def test_operator_can_switch_the_sandbox_off(call, configure):
    configure(HWE_SANDBOX="off")
    with pytest.raises(Forbidden, match="HWE_SANDBOX"):
        await call({"python": "def run(): return 1"})


def test_only_the_latest_results_that_some_tool_reads_are_kept():
    source = "def run(): pass"
    search, book, chat = tools = parse_tool_specs(
        [
            {"name": "Search", "python": source},
            {"name": "Book", "python": source, "reads": ["Search", "Book"]},
            {"name": "Chat", "python": source},
        ]
    )
    results = keep_result([], tools, ToolInvocation(book, {}), "ticket")
    for number in range(50):
        results = keep_result(results, tools, ToolInvocation(search, {}), number)
        results = keep_result(results, tools, ToolInvocation(chat, {}), "unread")
    assert [r["result"] for r in results] == ["ticket", *range(50 - MAX_KEPT_RESULTS, 50)]
