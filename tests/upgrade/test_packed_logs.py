"""The replies that 0.1.0 stored are compacted too, and read as they were."""

from highway_engine.store.store import Store
from tests.rig.cluster import run_async
from tests.storage.conftest import compact
from tests.upgrade.test_first_release import restore


def test_compaction_changes_no_event_of_an_old_log(new_database, tmp_path):
    async def check():
        async with Store.open(url, str) as store:

            async def logs():
                runs = await store.db.fetch("select id::text from runs order by id")
                return [[event async for event in store.events.scan(run["id"])] for run in runs]

            before = await logs()
            await compact(store)
            assert await store.db.fetch("select from events where first_seq is not null")
            assert await logs() == before

    restore("native", url := new_database("template0"), tmp_path).close()
    run_async(check())
