"""Tells a restored copy from the database that the engine was using, by the row in `origin`."""

_FINGERPRINT = """concat_ws(
    ' ', (select oid from pg_database where datname = current_database()), 'origin'::regclass::oid, {}
)"""  # noqa: E501
_HERE_AND_NOW = _FINGERPRINT.format("pg_current_xact_id()::xid")
_FROM_ELSEWHERE = f"is_only and fingerprint <> {_FINGERPRINT.format('xmin')}"

FIRST_USE = f"insert into origin (fingerprint) values ({_HERE_AND_NOW}) on conflict do nothing"

# Processes that come together wait here for the first, and then find nothing to do.
ADOPT = f"update origin set fingerprint = {_HERE_AND_NOW} where {_FROM_ELSEWHERE} returning true"

IS_RESTORED = f"exists (select from origin where {_FROM_ELSEWHERE})"

# A restore may commit table by table. It makes each one's key once the rows are in.
IS_LOADED = """(
    select bool_and(to_regclass(name || '_pkey') is not null)
    from unnest('{origin, workers, runs, events, schedules, deliveries}'::text[]) as name
)"""
