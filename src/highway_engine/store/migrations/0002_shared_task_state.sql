-- What the tasks of definitions share across runs. A row that holds a run's text goes with the run.

create table shared_events (
    id bigint primary key generated always as identity,
    tenant_id text not null,
    name text not null,
    run_id uuid not null references runs on delete cascade,
    key text not null,
    payload json not null,
    emitted_at timestamptz not null,
    unique (run_id, key)
);
create index shared_events_by_name on shared_events (tenant_id, name, id);

create table event_listeners (
    run_id uuid not null references runs on delete cascade,
    bell text not null,
    tenant_id text not null,
    name text not null,
    token uuid not null default gen_random_uuid(), -- new each time that it listens
    primary key (run_id, bell)
);
create index event_listeners_by_name on event_listeners (tenant_id, name);

create table task_claims (
    tenant_id text not null,
    key_hash bytea not null,
    run_id uuid not null references runs on delete cascade,
    token text not null,
    result json, -- null until the task has succeeded
    primary key (tenant_id, key_hash)
);
create index task_claims_of_run on task_claims (run_id);

create table breakers (
    tenant_id text not null,
    key text not null,
    failures int not null,
    successes int not null default 0,
    open_until timestamptz, -- null: closed. In the past: on trial.
    primary key (tenant_id, key)
);
