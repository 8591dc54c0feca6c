import asyncio

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.core.errors import Forbidden, InvalidInput, LimitExceeded, StepTimeout
from highway_engine.tools.builtin import run_builtin
from highway_engine.tools.spec import ToolError

# Harmless even if a shell did read it as code.
AWKWARD = """a  'b' "c" $(echo d) `echo e`; * $HOME \\ \nEND\n# -"""
COMMANDS = {
    "printf %s @": "@",
    "printf %s '<@>'": "<@>",
    'printf %s "<@>"': "<@>",
    """printf %s "it's @" ' "@'""": """it's @ "@""",
    "printf %s \\'@ '\\'@": "'@\\@",
    'printf %s "$@" "\\@"': "$@\\@",
    """printf %s "$(printf '%s.' '@' @ "@") @\"""": "@.@.@. @",
    'printf %s "`printf %s. @`"': "@.",
    '(printf %s "$((1 + (2)))" @)': "3@",
    "# it's @\nprintf %s a#'@'": "a#@",
    "printf %s '#' '<<x' @": "#<<x@",
    "cat <<END\n'@' \"@\"\nEND\nprintf %s '@'": "'@' \"@\"\n@",
    "cat <<-'END'\n\t$x `y` \\ @\n\tEND\n": "$x `y` \\ @",
}


@pytest.fixture
def shell(in_step, configure):
    """Runs a command in which each @ is a hole for the value."""
    configure(HWE_SHELL_TENANTS="other, acme")

    def run(template, value="", **options):
        command = {"text": template.split("@"), "values": [value] * template.count("@")}
        return in_step(run_builtin, "tools.shell.run", {"command": command} | options)

    return run


@pytest.mark.parametrize("allowed", ["", "other", "acme2"])
async def test_shell_is_off_unless_the_tenant_is_named(shell, configure, allowed):
    configure(HWE_SHELL_TENANTS=allowed)
    with pytest.raises(Forbidden, match="HWE_SHELL_TENANTS"):
        await shell("echo hello")


@pytest.mark.parametrize(("template", "printed"), COMMANDS.items())
async def test_value_is_data_whatever_surrounds_it(shell, template, printed):
    assert (await shell(template, AWKWARD))["stdout"] == printed.replace("@", AWKWARD)


@given(st.sampled_from(list(COMMANDS)), st.text(" \t\n'\"\\$`(){}#;*é", max_size=8))
async def test_any_value_comes_through_exactly(shell, template, value):
    expected = COMMANDS[template].replace("@", value).rstrip("\n")
    assert (await shell(template, value))["stdout"] == expected


async def test_arithmetic_takes_only_numbers(shell):
    assert (await shell("echo $((@ * (@ + 1)))", 6))["stdout"] == "42"
    with pytest.raises(InvalidInput, match="whole number"):
        await shell("echo $((@ + 1))", "x=1")


async def test_environment_and_folder_are_empty(shell):
    names = (await shell("ls -A; env | cut -d= -f1; : @", "value"))["stdout"].split()
    assert set(names) <= {"PWD", "SHLVL", "_"}  # the shell's own


async def test_failure_is_an_error_unless_the_task_looks_for_itself(shell):
    with pytest.raises(ToolError, match=r"status 3\. oops"):
        await shell("echo oops >&2; exit 3")
    result = await shell("echo oops >&2; exit 3", check=False)
    assert result == {"stdout": "", "stderr": "oops", "returncode": 3}


async def test_time_is_limited(shell):
    with pytest.raises(StepTimeout):
        await shell("sleep 60", timeout=0.1)


async def test_output_is_limited(shell):
    with pytest.raises(LimitExceeded):
        await shell("yes")


async def test_nothing_is_left_running(shell):
    pid = int((await shell("sleep 600 >/dev/null 2>&1 & echo $!"))["stdout"])
    async with asyncio.timeout(30):
        while is_alive(pid):
            await asyncio.sleep(0.01)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
