"""The service without HTTP. Its operations are found by introspection, so none can be missed."""

import ast
import asyncio
import importlib
import inspect
import pkgutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_type_hints

import msgspec
import pytest

from highway_engine import api
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import EngineError
from highway_engine.engine import Engine
from highway_engine.service import operations
from highway_engine.service.context import Service, rule_of
from highway_engine.settings import Settings
from tests.api.conftest import WORKFLOWS
from tests.api.test_access import FIELDS, MARK, owned  # noqa: F401 (a fixture)

FUNCTIONS = {
    name: function
    for found in pkgutil.walk_packages(operations.__path__, f"{operations.__name__}.")
    for name, function in vars(importlib.import_module(found.name)).items()
    if inspect.isfunction(function) and function.__module__ == found.name and name[0] != "_"
}


class Bytes:
    async def __aiter__(self):
        yield b"hi"


TOKENLESS = {"get_health", "receive_webhook"}
OPERATIONS = {name: function for name, function in FUNCTIONS.items() if name not in TOKENLESS}
# They make something new under the name that they are given.
CREATING = {"set_memory", "set_secret", "put_webhook"}
ON_A_THREAD = {"read_thread", "stop_thread"}  # for which an unknown thread is an empty one
OTHER_ARGUMENTS = {
    "user_id": "somebody",
    "thread_id": "thread",
    "inputs": {},
    "idempotency_key": None,
    "seconds": 0,
    "report": lambda text: asyncio.sleep(0),
    "data": "aGk=",
    "content_type": "text/plain",
    "content": Bytes(),
}
ALL_PERMISSIONS = {*Permission, *ChatPermission}


@pytest.fixture(scope="module")
def server(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS)
        yield cluster


@pytest.fixture
async def service(server):
    settings = Settings(database_url=server.database_url, data_dir=server.env["HWE_DATA_DIR"])
    async with Engine.open(settings) as engine:
        yield Service(engine)


def required_by(operation):
    parameters = inspect.signature(operation).parameters
    return [name for name, p in parameters.items() if p.default is p.empty][1:]


@pytest.fixture
def call(owned):  # noqa: F811
    """Calls an operation on what `acme` owns, and returns its result or its error's code."""
    fields = FIELDS | {"value": "x", "code": "", "schedule_cron": "0 0 1 1 *", "timeout_seconds": 0}
    fields |= {"key": owned["key"], "step_id": owned["step"], "approved": True, "details": {}}
    fields |= {"name": "chat"}

    def argument(name, hint):
        if name in (given := OTHER_ARGUMENTS | owned):
            return given[name]
        known = {name: value for name, value in fields.items() if name in hint.__struct_fields__}
        return msgspec.convert(known, hint)

    async def call(operation, ctx):
        hints, required = get_type_hints(operation), required_by(operation)
        try:
            return await operation(ctx, *[argument(name, hints[name]) for name in required])
        except EngineError as error:
            return error.code

    return call


async def sign_in(service, tenant="acme", permissions=ALL_PERMISSIONS, run_id=None):
    expires_at = datetime.now(UTC) + timedelta(days=1)
    token, _ = await service.store.tokens.issue(tenant, "a", expires_at, permissions, run_id=run_id)
    return await service.authenticate(token)


def names_something(operation, owned):  # noqa: F811
    return bool(owned.keys() & required_by(operation))


async def test_every_operation_needs_its_permission(service, call):
    for name, operation in OPERATIONS.items():
        rule = rule_of(operation)
        others = ALL_PERMISSIONS - {rule.permission, rule.chat_permission}
        answer = await call(operation, await sign_in(service, "acme", others))
        assert (answer == "forbidden") == (name != "get_own_token"), name


async def test_every_operation_refuses_a_token_that_was_revoked_after_it_was_accepted(
    service, call
):
    ctx = await sign_in(service)
    await service.store.tokens.revoke("acme", (await ctx.check_token()).id)
    for name, operation in OPERATIONS.items():
        assert await call(operation, ctx) == "unauthenticated", name


async def test_every_operation_refuses_the_token_of_another_run(server, service, call):
    with server.api() as acme:
        ctx = await sign_in(service, run_id=acme.start("chat").id)
    for name, operation in OPERATIONS.items():
        if name == "list_approvals":
            assert (await call(operation, ctx)).approvals == []
        elif name != "upload_file":  # which makes a file for the token's own run
            assert await call(operation, ctx) in ("forbidden", "not_found"), name


async def test_no_operation_finds_what_another_tenant_owns(service, call, owned):  # noqa: F811
    rival, owner = await sign_in(service, "rival"), await sign_in(service)
    naming = [name for name, op in OPERATIONS.items() if names_something(op, owned)]
    for name, operation in OPERATIONS.items():
        if name not in naming:
            shown = repr(await call(operation, rival))
            traces = (MARK, "only_for_acme", owned["run_id"], owned["token_id"])
            assert not any(trace in shown for trace in traces), name
        elif name in ON_A_THREAD:
            assert await call(operation, rival) is None, name
        elif name not in CREATING:
            assert await call(operation, rival) == "not_found", name

    # The owner finds all of it with the same arguments, so the tenant was the reason.
    for name in sorted(naming, key=lambda name: name.startswith(("delete", "revoke"))):
        assert await call(OPERATIONS[name], owner) not in ("not_found", "forbidden"), name


def test_no_route_reaches_past_the_service():
    """The import contracts cannot see attributes, such as `ctx.store`."""
    process_wide = {"app.py", "monitor.py"}
    for path in Path(api.__file__).parent.rglob("*.py"):
        if path.name not in process_wide:
            nodes = ast.walk(ast.parse(path.read_text()))
            used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
            assert not used & {"store", "engine", "wait_for", "wait_for_end"}, path
            assert "service.send" not in path.read_text(), path  # ASGI has a `send` too
