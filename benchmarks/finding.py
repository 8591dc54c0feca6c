"""What users and search cost a turn, and how quickly conversations are listed and found.

python -m benchmarks.finding turns
python -m benchmarks.finding search --conversations 1000000
"""

import asyncio
import random
import statistics
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import accumulate

import asyncpg
import click
import psutil
import uvloop

from benchmarks.site import Highway, Site, cpu_seconds
from benchmarks.workflows import AGENT
from benchmarks.workloads import ANSWER, TURNS_PER_AGENT_CHAT, expect, milliseconds

# Words are as frequent as in a language: the n-th is n times rarer than the first.
WORDS = [f"w{rank}" for rank in range(1, 50_001)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
TEXTS = 20_011
CHATS_PER_USER = 20
TRIES = 21

# The rows that the engine writes for an ended chat, but for its log, which no list reads.
# The chats are spread over a year. Each has one of the texts, and an order number of its own.
_SEED = """
set maintenance_work_mem = '1GB'; set work_mem = '256MB'; set session_replication_role = replica;
drop index search_documents_by_term;
create temporary view chats as
select lpad(to_hex(n), 32, '0')::uuid as id, n, 'user' || n % {users} as user_id,
    '2026-01-01'::timestamptz + n * (interval '365 days' / {count}) as at
from generate_series(1, {count}) n;
insert into runs (
    id, tenant_id, user_id, workflow_name, runtime, status, created_at, updated_at, ended_at
) select id, 'bench', user_id, 'assistant', 'native', 'completed', at, at, at from chats;
insert into conversations select id, 'Where is order ' || n, at, 60, 0, 'bench', at from chats;
insert into model_calls select id, 'call', id, 'openai/gpt-4o', 900, 100, 0, 0, 0.003 from chats;
insert into search_documents
select id, 0, 'bench', user_id, at, (select terms from texts where number = n % {texts})
    || ('order' || n) || case when n % 2 = 0 then 'even' else 'odd' end
    || case when n < {count} / 50 then array['sale'] end
from chats
"""


def text(words: int) -> list[str]:
    return random.choices(WORDS, cum_weights=WEIGHTS, k=words)


async def seed(site: Site, count: int) -> None:
    connection = await asyncpg.connect(site.database_url)
    index = await connection.fetchval(
        "select pg_get_indexdef('search_documents_by_term'::regclass)"
    )
    await connection.execute("create temporary table texts (number int primary key, terms text[])")
    texts = [(number, list(set(text(60)))) for number in range(TEXTS)]
    await connection.copy_records_to_table("texts", records=texts)
    await connection.execute(_SEED.format(count=count, users=count // CHATS_PER_USER, texts=TEXTS))
    for statement in (index, "vacuum analyze", "checkpoint"):
        await connection.execute(statement)
    await connection.close()


async def measure_search(count: int) -> None:
    """Each request asks for another user or word, so few find their pages in PostgreSQL's cache."""
    searches = {
        "nothing": "",
        "a word in nearly all": "w1",
        "a word in 5%": "w10{digit}",
        "a word in 0.5%": "w10{digit}{digit}",
        "a word in one": "order{number}",
        "a common and a rare word": "w1 order{number}",
        "two words in 5% each": "w10{digit} w111",
        "two words in half each, never together": "even odd",
        "a word in the oldest 2%": "sale",
    }
    async with Site.open() as site:
        await site.serve()
        client = await site.client()
        click.echo(f"Seeded {count:,} in {await milliseconds(seed(site, count)) / 1000:.0f} s.")
        click.echo(f"{'Searching for':<40}{'in':<8}{'listed':>7}{'median ms':>11}{'slowest':>9}")
        for label, words in searches.items():
            for scope in ("tenant", "user"):
                times, sizes = [], []
                for _ in range(TRIES):
                    number = random.randrange(1, count)
                    path = f"/workflows?q={words.format(number=number, digit=number % 10)}"
                    if scope == "user":
                        path += f"&user_id=user{number % (count // CHATS_PER_USER)}"
                    start = time.perf_counter()
                    sizes.append(len((await client.call("GET", path))["workflows"]))
                    times.append((time.perf_counter() - start) * 1000)
                figures = f"{statistics.median(times):>11.1f}{max(times):>9.1f}"
                click.echo(f"{label:<40}{scope:<8}{statistics.median(sizes):>7}{figures}")


class Chats:
    """An engine whose agent is talked to either by users with search on, or with neither."""

    def __init__(self, client: Highway, pids: list[int], *, has_users: bool) -> None:
        self._client = client
        self._pids = pids
        self._has_users = has_users
        self.run_ids: list[str] = []

    @classmethod
    async def on(cls, site: Site, *, has_users: bool) -> "Chats":
        await site.start_model()
        server = await site.serve()
        if not has_users:
            await site.sql("drop trigger index_event on events")
        backend = await site.sql("select min(pid) from pg_stat_activity")
        pids = [server.pid, psutil.Process(backend).ppid()]
        return cls(await site.client(), pids, has_users=has_users)

    async def start_new(self, count: int) -> None:
        self.run_ids = []
        for number in range(count):
            user = {"user_id": f"user{number}", "context": {"plan": "gold"}}
            fields = user if self._has_users else {}
            run = await self._client.call(
                "POST", "/workflows", workflow_name=AGENT["name"], **fields
            )
            self.run_ids.append(run["workflow_run_id"])

    async def take_turns(self) -> dict[str, float]:
        """One turn in each chat, so that no two of a chat's turns share a write to the index."""
        before = sum(map(cpu_seconds, self._pids))
        times = [await milliseconds(expect(self._turn(run_id), ANSWER)) for run_id in self.run_ids]
        await asyncio.sleep(1.5)  # for the indexer, whose work counts
        cpu = (sum(map(cpu_seconds, self._pids)) - before) * 1000 / len(times)
        return {
            "median ms": statistics.median(times),
            "mean ms": statistics.mean(times),
            "CPU ms": cpu,
        }

    async def _turn(self, run_id: str) -> str:
        return (await self._client.say(run_id, " ".join(text(30))))["response"]["response"]


async def measure_turns(count: int) -> None:
    figures: dict[str, dict[bool, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with AsyncExitStack() as stack:
        engines = {
            has_users: await Chats.on(
                await stack.enter_async_context(Site.open()), has_users=has_users
            )
            for has_users in (False, True)
        }
        for chats in engines.values():
            await chats.start_new(count)
            await chats.take_turns()
        for _ in range(TURNS_PER_AGENT_CHAT):  # in turn, so that a noisy moment falls on both
            for has_users, chats in engines.items():
                for name, value in (await chats.take_turns()).items():
                    figures[name][has_users].append(value)
    click.echo(f"{'An agent turn':<14}{'plain':>8}{'user and search':>17}{'more':>7}")
    for name, values in figures.items():
        plain, full = statistics.median(values[False]), statistics.median(values[True])
        click.echo(f"{name:<14}{plain:>8.2f}{full:>17.2f}{full / plain - 1:>7.1%}")


@click.group(help=__doc__)
def main() -> None:
    random.seed(0)


@main.command()
@click.option("--conversations", default=1_000_000, type=click.IntRange(100), show_default=True)
def search(conversations: int) -> None:
    """Time lists and searches over HTTP."""
    uvloop.run(measure_search(conversations))


@main.command()
@click.option("--chats", default=200, type=click.IntRange(1), show_default=True)
def turns(chats: int) -> None:
    """Compare an agent's turn with and without a user and search. CPU includes PostgreSQL's."""
    uvloop.run(measure_turns(chats))


if __name__ == "__main__":
    main()
