"""Databases as providers and administrators set them up."""

import asyncio
import re
import secrets
import ssl
from urllib.parse import parse_qsl, urlsplit

import pytest

from highway_engine.core.errors import InvalidInput, Unavailable
from highway_engine.schemas.definitions import WorkflowDescription
from highway_engine.settings import Settings
from highway_engine.store.database.pool import Database
from highway_engine.store.database.urls import usable_url
from highway_engine.store.embedded.cluster import prepare
from highway_engine.store.location import database_of
from highway_engine.store.migrate import migrate
from highway_engine.store.store import Store
from tests.rig.cluster import sql


def alter(url, change):
    ((name,),) = sql(url, "select current_database()")
    sql(url, f"alter database {name} set {change}")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://",
        "postgres://ann:p%40ss:word@db.example:5432/hwe?sslmode=require",
        "postgresql://[::1]:5432,replica:5433/hwe?target_session_attrs=read-write",
        "postgresql:///hwe?host=/run/postgresql&user=ann@server",
    ],
)
def test_a_good_url_stays_as_it_is(url):
    assert usable_url(url) == url


NEON = "postgresql://ann:pw@ep-cool-1-pooler.eu-central-1.aws.neon.tech/neondb"


@pytest.mark.parametrize(
    "url",
    [
        f"{NEON}?sslmode=require&channel_binding=require",
        "postgresql://db.example/hwe?sslmode=verify-full&sslrootcert=system",
        "postgresql://db.example/hwe?sslrootcert=system",
    ],
)
def test_a_server_with_a_public_certificate_is_verified(url):
    options = dict(parse_qsl(urlsplit(usable_url(url)).query))
    assert ssl.create_default_context(cafile=options.pop("sslrootcert")).get_ca_certs()
    assert options == {"sslmode": "verify-full"}


@pytest.mark.parametrize(
    ("given", "usable"),
    [
        ("channel_binding=require", "sslmode=require"),
        ("ssl=true&schema=public&connection_limit=1", "sslmode=require"),
        ("sslmode=require&supa=base-pooler.x&pgbouncer=true", "sslmode=require"),
        ("options=endpoint%3Dep-1&gssencmode=disable", "options=endpoint%3Dep-1"),
    ],
)
def test_what_providers_add_to_a_url_is_translated(given, usable):
    assert usable_url(f"postgresql://db/hwe?{given}") == f"postgresql://db/hwe?{usable}"


def test_channel_binding_is_not_dropped_in_silence(database_url, caplog):
    asyncio.run(migrate(usable_url(f"{database_url}&sslmode=require&channel_binding=require")))
    assert "identity is not checked" in caplog.text


def test_on_macos_the_embedded_server_flushes_the_drives_cache(tmp_path, monkeypatch):
    (tmp_path / "PG_VERSION").write_text("18")
    assert "wal_sync_method" not in " ".join(prepare(tmp_path))
    monkeypatch.setattr("sys.platform", "darwin")
    assert "wal_sync_method=fsync_writethrough" in prepare(tmp_path)


def test_options_that_only_libpq_knows_do_not_keep_the_engine_out(database_url):
    url = f"{database_url}&connect_timeout=10&keepalives_idle=30&channel_binding=prefer"
    with database_of(Settings.from_environment({"HWE_DATABASE_URL": url})) as usable:
        asyncio.run(migrate(usable))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://ann:hunter/2@db/hwe", "%2F"),
        ("postgresql://ann:hunter#2@db/hwe", "%23"),
        ("postgresql://ann:hunter?2@db/hwe", "%3F"),
        ("postgresql://ann:2@hunter@db/hwe", "%40"),
        ("host=db password=hunter", "postgresql://"),
        ("postgresql+asyncpg://ann:hunter@db/hwe", "postgresql://"),
        ("postgresql://ann:hunter@db/hwe?gssencmode=require", "gssencmode"),
        ("postgresql://ann:hunter@db/hwe?require_auth=scram-sha-256", "require_auth"),
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(url, cause):
    with pytest.raises(InvalidInput) as refusal:
        Settings.from_environment({"HWE_DATABASE_URL": url})
    assert cause in str(refusal.value)
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize(
    "default", ["synchronous_commit = off", "default_transaction_isolation = serializable"]
)
def test_a_default_that_would_break_the_guarantees_is_refused(database_url, default):
    alter(database_url, default)
    with pytest.raises(InvalidInput, match=f"ALTER ROLE CURRENT_USER SET {default.split()[0]}"):
        asyncio.run(migrate(database_url))


def test_another_encoding_is_refused(new_database):
    url = new_database("template0 encoding 'LATIN1' locale_provider libc locale 'C'")
    with pytest.raises(InvalidInput, match="UTF8"):
        asyncio.run(migrate(url))


def test_the_zone_and_date_style_of_a_database_change_no_time(cluster):
    alter(cluster.database_url, "timezone = 'Pacific/Chatham'")
    alter(cluster.database_url, "datestyle = 'SQL, DMY'")
    cluster.serve(worker=False)
    body = {"workflow_definition": {"name": "n", "tasks": {"t": {"operator_type": "terminate"}}}}
    with cluster.api() as api:
        made = api.post("/schedules", json=body | {"schedule_cron": "30 9 1 2 *"}).json()["data"]
    assert made["next_run_at"].endswith("-02-01T09:30:00Z")


@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("alter role {role} nologin", "alter role {role} login"),
        ("revoke connect on database {db} from public", "grant connect on database {db} to public"),
        ("alter database {db} rename to {db}_old", "alter database {db}_old rename to {db}"),
    ],
)
async def test_being_locked_out_is_an_outage_that_names_nobody(new_database, away, back):
    url, other = new_database(), new_database()
    ((db,),) = sql(url, "select current_database()")
    role = f"{db}_user"
    sql(url, f"create role {role} login")
    pool = Database(re.sub(r"//[^@]*@", f"//{role}@", url), 1, pooled=False)
    await pool.open()
    try:
        sql(other, away.format(role=role, db=db))
        with pytest.raises(Unavailable) as refusal:
            await pool.fetchval("select 1")
        assert db not in str(refusal.value)
        sql(other, back.format(role=role, db=db))
        assert await pool.fetchval("select 1") == 1
    finally:
        pool.close()


async def test_a_key_too_long_for_an_index_is_bad_input(database_url):
    workflow = WorkflowDescription(secrets.token_hex(3000))
    async with Store.open(database_url, str) as store:
        with pytest.raises(InvalidInput, match="too long"):
            await store.definitions.announce_python_workflows([workflow], {})


def test_a_role_that_may_not_create_tables_is_told_so(new_database):
    url = new_database("template0")
    ((db,),) = sql(url, "select current_database()")
    sql(url, f"create role {db}_user login")
    with pytest.raises(InvalidInput, match="permission denied for schema public"):
        asyncio.run(migrate(re.sub(r"//[^@]*@", f"//{db}_user@", url)))
