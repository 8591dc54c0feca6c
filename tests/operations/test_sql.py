"""Every query in the store is whole, and its rows are read by name."""

import ast
import re
from pathlib import Path

import asyncpg

from highway_engine import store
from highway_engine.core.approvals import CANCEL_GRACE_SECONDS
from highway_engine.core.grants import SUB_AGENT
from highway_engine.store.runs.queries import CANCEL_KEY
from tests.rig.cluster import sql

FILES = sorted(Path(store.__file__).parent.rglob("*.py"))
STATEMENT = re.compile(r"[\s(]*(select|insert into|update \w+( \w+)? set|delete from|with .* as)")
BY_POSITION = re.compile(r"\brow\[-?\d*[:\d]|\(\*row\b[^\n]*\)$|, \w+ = row$", re.MULTILINE)


def strings(kind):
    for file in FILES:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, kind):
                yield file.name, node


async def test_every_query_can_be_prepared_as_it_is_written(database_url):
    queries = [
        (name, query)
        for name, node in strings(ast.Constant)
        if isinstance(node.value, str) and STATEMENT.match(node.value)
        for query in re.split(r";\n", node.value)
    ]
    assert len(queries) > 100
    connection, refused = await asyncpg.connect(database_url), []
    for name, query in queries:
        try:
            await connection.prepare(query)
        except asyncpg.PostgresError as error:
            refused.append((name, str(error), query))
    await connection.close()
    assert refused == []


def test_no_query_is_an_f_string():
    texts = [(name, ast.unparse(node)) for name, node in strings(ast.JoinedStr)]
    assert [found for found in texts if re.search(r"\bselect |\bwhere \w+ =|\$\d", found[1])] == []


def test_no_row_is_read_by_position():
    assert [file.name for file in FILES if BY_POSITION.search(file.read_text())] == []


def test_the_databases_copies_of_constants_match(database_url):
    ((source,),) = sql(database_url, "select pg_get_functiondef('approval_states'::regproc)")
    for constant in (f"00:00:{CANCEL_GRACE_SECONDS}", SUB_AGENT, CANCEL_KEY):
        assert f"'{constant}'" in source
