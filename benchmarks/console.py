"""Times the operator's console in headless Chromium.

python -m benchmarks.console --runs 1000000
"""

import asyncio
import shutil
import statistics
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import md5

import asyncpg
import click
import uvloop
from playwright.async_api import Browser, Page, async_playwright

from benchmarks.site import Highway, Site
from benchmarks.workloads import milliseconds

TRIES = 3
PATIENCE_SECONDS = 120

# Thirty days of a support desk. Every third run is a chat, and every twentieth has asked for an
# approval. Of a hundred runs two have failed, and among the newest tenth, half are still open.
# Only the events that a list reads are written.
_SEED = """
set maintenance_work_mem = '512MB'; set work_mem = '256MB'; set session_replication_role = replica;
create temporary table made as
select md5(n::text)::uuid as id, n, n % 3 = 0 as is_chat, 'user' || n % 50000 as user_id,
    now() - n * (interval '30 days' / {count}) as at,
    case when n % 100 in (1, 51) then 'failed' when n % 10000 = 2 then 'parked'
        when n < {count} / 10 and n % 2 = 0 then 'sleeping' else 'completed' end as status
from generate_series({count}, 1, -1) n;
insert into runs (
    id, tenant_id, user_id, workflow_name, runtime, status, created_at, updated_at, ended_at
) select id, 'bench', user_id, case when is_chat then 'support' else 'export_' || n % 40 end,
    'native', status, at, at,
    case when status in ('completed', 'failed') then at + n % 900 * interval '1 ms' end
from made;
insert into conversations (
    run_id, title, last_message_at, term_count, tenant_id, created_at, asked_at, answered_at
) select id, 'Where is order ' || n, at, 4, 'bench', at, at, at + n % 3000 * interval '1 ms'
from made where is_chat;
insert into search_documents
select id, 0, 'bench', user_id, at, array['where', 'is', 'order', n::text]
from made where is_chat;
insert into model_calls select id, 'call', id, 'openai/gpt-4o', 900, 100, 0, 0, 0.003
from made where is_chat;
insert into daily_usage
select 'bench', at::date, 'openai/gpt-4o', count(*), 900 * count(*), 100 * count(*), 0, 0,
    count(*), 0.003 * count(*)
from made where is_chat group by 2;
insert into events (run_id, seq, at, type, payload)
select id, 1, at, 'workflow_failed', '{{"error": {{"code": "boom", "message": "It broke."}}}}'::json
from made where status = 'failed'
union all select id, 2, at, 'approval_requested', json_build_object(
    'approval_key', id, 'workflow_run_id', id, 'title', 'Refund', 'description', '',
    'approval_data', null, 'expires_at', null, 'arguments_schema', null
) from made where n % 20 = 0
union all select id, 2, at, 'step_failed', '{{"name": "pay"}}'
from made where status = 'sleeping' and n % 500 = 4;
insert into approvals (tenant_id, key, run_id, root_id, requested_seq, created_at, status)
select 'bench', id, id, id, 2, at, case when status = 'sleeping' then 'pending' else 'expired' end
from made where n % 20 = 0;
insert into unknown_outcomes select id, 'pay', 2, 'bench', id, at
from made where status = 'sleeping' and n % 500 = 4
"""

_ROW = "td .name"
# name: (the address, and what must show)
PAGES = {
    "Overview": ("", ".group", ".chart", "td"),
    "Overview, with a month's charts": ("?range=month", ".group", ".chart", "td"),
    "Conversations": ("conversations", _ROW),
    "Open conversations": ("conversations?status=pending,running,sleeping,paused,parked", _ROW),
    "A word in every chat": ("conversations?search=order", _ROW),
    "A word in one chat": ("conversations?search=99", _ROW),
    "Runs": ("runs", _ROW),
    "Unknown outcomes": ("runs?attention=unknown_outcome", _ROW),
    "Failed and not retried": ("runs?attention=failed", _ROW),
    "Part of 40 workflows' names": ("runs?search=xpor", _ROW),
    "The start of an id": (f"runs?search={md5(b'77').hexdigest()[:8]}", _ROW),
    "Pending approvals": ("approvals", ".approval"),
    "All approvals": ("approvals?status=all", ".approval"),
    "Queues": ("queues", "td"),
    "Definitions": ("definitions", "td"),
    "Schedules": ("schedules", ":text('No schedules')"),
    "Usage": ("usage", ".chart"),
}


@asynccontextmanager
async def chromium() -> AsyncIterator[Browser]:
    if not (program := shutil.which("chromium")):
        sys.exit("The `chromium` command is not on PATH.")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as browser,
    ):
        yield browser


async def page_milliseconds(client: Highway, fragment: str, selector: str) -> float:
    """From asking for a page, in a browser that is up and signed in, until the selector shows."""
    async with chromium() as browser:
        return await _go(await _new_tab(browser, client), client, fragment, selector)


async def _new_tab(browser: Browser, client: Highway) -> Page:
    """Its cache is empty, so its first page must also load the console itself."""
    page = await browser.new_page()
    await page.add_init_script(f"sessionStorage.setItem('token', '{client.token}')")
    return page


async def _go(page: Page, client: Highway, fragment: str, *selectors: str) -> float:
    start = time.perf_counter()
    await page.goto(f"{client.url}/console/#/{fragment}", wait_until="commit")
    # `wait_for_selector` polls ever more slowly, and so would round the time up.
    for selector in selectors:
        while not await page.locator(selector).count():
            if time.perf_counter() - start > PATIENCE_SECONDS:
                sys.exit(f"The page #/{fragment} does not show {selector}.")
            await asyncio.sleep(0.01)
    return (time.perf_counter() - start) * 1000


async def _first_and_again(browser: Browser, client: Highway, *shown: str) -> tuple[float, float]:
    async with await _new_tab(browser, client) as page:
        first = await _go(page, client, *shown)
        await _go(page, client, "runs?workflow_name=none", ".chip", ".nothing")
        return first, await _go(page, client, *shown)


async def _seed(site: Site, count: int) -> None:
    connection = await asyncpg.connect(site.database_url)
    for statement in (_SEED.format(count=count), "vacuum analyze", "checkpoint"):
        await connection.execute(statement)
    await connection.close()


async def measure(count: int) -> None:
    async with Site.open() as site:
        await site.serve()
        client = await site.client()
        click.echo(f"Seeded {count:,} in {await milliseconds(_seed(site, count)) / 1000:.0f} s.")
        click.echo(f"{'Median ms':<36}{'in a new tab':>14}{'from another page':>19}")
        async with chromium() as browser:
            for name, shown in PAGES.items():
                times = [await _first_and_again(browser, client, *shown) for _ in range(TRIES)]
                first, again = map(statistics.median, zip(*times, strict=True))
                click.echo(f"{name:<36}{first:>14.0f}{again:>19.0f}")


@click.command(help=__doc__)
@click.option("--runs", default=1_000_000, type=click.IntRange(1000), show_default=True)
def main(runs: int) -> None:
    uvloop.run(measure(runs))


if __name__ == "__main__":
    main()
