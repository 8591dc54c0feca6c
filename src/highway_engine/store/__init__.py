"""All of the engine's SQL. `store.store.Store` is the entry point.

The subpackages are layers. Each imports only from those listed before it:

    database      connections, notifications and group commit
    log           writing, reading and following the runs' logs
    tenants       tokens, secrets, definitions and webhooks
    usage         what model calls have cost; budgets and rate limits
    search        conversations' titles and the full-text index
    files         uploads and the files that tools return
    runs          starting, finding, controlling and deleting runs, and their approvals
    scheduling    workers, the runs that they claim, and cron schedules
    coordination  state that tasks share across runs
    temporal      the tables of the Temporal runtime
    recovery      failovers, restores, backups and broken connections

`embedded` runs a PostgreSQL server in a folder, and imports none of them.
"""
