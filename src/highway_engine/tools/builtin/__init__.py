"""The built-in tools that are one plain step each. `docs/reference/tools.md` describes them."""

import inspect
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, get_type_hints

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import Retry
from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import MODEL_RETRY
from highway_engine.tools.builtin import code, email, memory, model, secrets, shell, simulated, web
from highway_engine.tools.http import as_text
from highway_engine.tools.signatures import describe_function
from highway_engine.tools.spec import ToolSpec

CALLS_FUNCTION = "tools.python.run"

_HOW_TO_RUN_CODE = (
    "To run your own code, register it with @tool and use `hwe worker --import MODULE`."
)
NO_ARTIFACTS = f"This server runs no uploaded artifacts. {_HOW_TO_RUN_CODE}"


@dataclass(frozen=True)
class Builtin:
    function: Callable[..., Awaitable[Json]]
    repeatable: bool = True
    kind: str = "task"
    retry: Retry | None = None
    """For a task that has no policy of its own."""
    code_parameter: str | None = None
    """The parameter that is code. It gets a template's text and its values separately."""
    hidden: tuple[str, ...] = ()
    """Parameters whose values stay out of the log."""
    status_field: str | None = None
    """With `check` false, a failure is reported in this field of the result, and not raised."""
    variadic: bool = False
    """Further arguments are gathered in `args` and `kwargs`."""
    gives_secret: bool = False
    """Templates that read the result get the secret that the argument `name` names."""

    @cached_property
    def types(self) -> dict[str, Any]:
        hints = get_type_hints(self.function, include_extras=True)
        return {name: hint for name, hint in hints.items() if name != "return"}

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.types)[: 1 if self.variadic else None]

    @cached_property
    def required(self) -> tuple[str, ...]:
        declared = inspect.signature(self.function).parameters.values()
        return tuple(each.name for each in declared if each.default is each.empty)

    @cached_property
    def spec(self) -> ToolSpec:
        """The spec for use as an agent's tool. A model writes code as text, not as a template."""
        description, schema = describe_function(self.function)
        if self.code_parameter:
            schema["properties"][self.code_parameter] = {"type": "string"}
        repeatable = None if self.repeatable else False
        return ToolSpec(self.function.__name__, description, schema, repeatable=repeatable)


_SHELL = Builtin(shell.run_shell, code_parameter="command", status_field="returncode")

BUILTINS = {
    "tools.llm.call": Builtin(
        model.call_model, kind="model", retry=MODEL_RETRY, hidden=("api_key",)
    ),
    "tools.http.request": Builtin(web.http_request, status_field="status_code"),
    memory.MEMORY: Builtin(memory.memory),
    "tools.web.read_page": Builtin(web.read_page),
    "tools.email.send": Builtin(email.send_email, repeatable=False),
    "tools.code.exec": Builtin(code.run_code, code_parameter="code", status_field="returncode"),
    CALLS_FUNCTION: Builtin(code.run_registered, variadic=True),
    "tools.shell.run": _SHELL,
    "tools.shell.retry": _SHELL,
    "tools.secrets.get_secret": Builtin(secrets.get_secret, gives_secret=True),
    "tools.secrets.set_secret": Builtin(secrets.set_secret, hidden=("value",)),
    "tools.secrets.delete_secret": Builtin(secrets.delete_secret),
    "tools.secrets.list_secrets": Builtin(secrets.list_secrets),
    "tools.long_running.execute_no_manual_heartbeat": Builtin(simulated.simulate_work),
}


def why_unsupported(name: str, keywords: Collection[str] = ()) -> str | None:
    """Why a tool of Highway's is not offered here, if it is one that is left out on purpose."""
    if name.startswith("tools.docker."):
        return f"This server runs no containers for tenants. {_HOW_TO_RUN_CODE}"
    if name == CALLS_FUNCTION and "artifact_id" in keywords:
        return NO_ARTIFACTS
    return None


async def run_builtin(name: str, arguments: JsonObject) -> Json:
    """Call a built-in tool, inside a step."""
    return await bind_builtin(name, arguments)()


def bind_builtin(name: str, arguments: JsonObject) -> Callable[[], Awaitable[Json]]:
    """Check and convert the arguments. A null counts as an argument that was left out."""
    builtin = BUILTINS[name]
    given = {key: value for key, value in arguments.items() if value is not None}
    if unknown := [key for key in given if key not in builtin.types]:
        raise InvalidInput(f"{name} has no parameter '{unknown[0]}'.")
    if missing := [key for key in builtin.required if key not in given]:
        raise InvalidInput(f"{name} needs a value for '{missing[0]}'.")
    typed = {key: convert_argument(key, value, builtin.types[key]) for key, value in given.items()}
    return partial(builtin.function, **typed)


def convert_argument(name: str, value: Json, declared: Any) -> Any:
    """A template keeps its value's type, so text may arrive as a number, or a number as text."""
    if declared in (str, str | None) and value is not None:
        return as_text(value)
    try:
        return msgspec.convert(value, declared, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"Argument '{name}' does not fit. {error}.") from None
