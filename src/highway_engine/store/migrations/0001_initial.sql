-- A run is its log. `events` is append-only and holds all of a run's text; `runs` holds what is
-- needed to add to a log safely and to find the runs that have work to do.
--
-- Payloads are `json`, not `jsonb`: it keeps the text as written, NUL escapes included. For the
-- same reason no query looks inside one.

create table tenants (
    id text primary key,
    daily_token_limit bigint,
    created_at timestamptz not null default now()
);

create table tokens (
    id uuid primary key default gen_random_uuid(),
    tenant_id text not null references tenants,
    hash bytea not null unique,
    prefix text not null,
    email text not null,
    permissions text[] not null,
    run_id uuid, -- set on a token that is good for one run and its children
    issued_by uuid references tokens on delete cascade,
    created_at timestamptz not null default now(),
    expires_at timestamptz not null,
    revoked_at timestamptz
);
create index tokens_of_tenant on tokens (tenant_id, created_at);
create index tokens_of_run on tokens (run_id) where run_id is not null;
create index tokens_issued on tokens (issued_by) where issued_by is not null;

create table secrets (
    tenant_id text not null references tenants,
    name text not null,
    ciphertext bytea not null,
    primary key (tenant_id, name)
);

create table definitions (
    id uuid primary key default gen_random_uuid(),
    tenant_id text not null references tenants,
    name text not null,
    version int not null,
    hash text not null,
    document json not null,
    python_dsl text,
    registered boolean not null, -- if not, it is deleted with its last run
    created_at timestamptz not null default now(),
    submitted_at timestamptz not null default now(), -- a name means its latest submission
    unique (tenant_id, hash),
    unique (tenant_id, name, version)
);

-- The Python workflows that some worker has imported.
create table python_workflows (name text primary key);

create table workers (
    id int primary key generated always as identity,
    name text not null,
    runtime text not null,
    uses_lock boolean not null, -- false behind a pooler, which has no session to hold a lock in
    heartbeat_at timestamptz not null default now()
);

create table runs (
    id uuid primary key,
    tenant_id text not null,
    workflow_name text not null,
    definition_id uuid references definitions,
    parent_id uuid,
    root_id uuid,
    runtime text not null,
    status text not null default 'pending',
    current_step text,
    created_at timestamptz not null,
    updated_at timestamptz not null,
    ended_at timestamptz,

    last_seq bigint not null default 1,
    -- The last entry that the owner must have read before it may write: its own, or an order such
    -- as a pause. Messages do not count, so a flood of them cannot starve it.
    barrier_seq bigint not null default 1,
    replay_from bigint not null default 2, -- at or before the last snapshot
    queued int not null default 0, -- signals and updates not yet taken

    owner int references workers,
    epoch int not null default 0, -- rises whenever the run changes hands
    crashes int not null default 0, -- workers lost under it since it last made progress
    due_at timestamptz, -- when it next needs a worker

    -- These two keep their value through a turn, so that a turn touches no index.
    claim_at timestamptz generated always as (case when owner is null then due_at end) stored,
    phase text generated always as (
        case when status in ('pending', 'running', 'sleeping') then 'active' else status end
    ) stored
) with (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
create index runs_to_claim on runs (claim_at) where claim_at is not null;
create index runs_to_claim_in_turns on runs (tenant_id, claim_at) where claim_at is not null;
create index runs_of_owner on runs (owner) where owner is not null;
create index runs_listed on runs (tenant_id, phase, created_at, id);
create index runs_of_parent on runs (parent_id) where parent_id is not null;
create index runs_of_definition on runs (definition_id) where definition_id is not null;

create table events (
    run_id uuid not null,
    seq bigint not null,
    at timestamptz not null,
    epoch int, -- the owner's; null on an entry from outside the run
    type text not null,
    name text,
    key text, -- makes a write from outside safe to repeat
    payload json not null,
    -- pg_column_size gives the size after compression, which may be a hundredth of this.
    size int generated always as (octet_length(payload::text)) stored,
    primary key (run_id, seq)
);
create unique index events_by_key on events (run_id, key) where key is not null;
-- The types left out are most of a log, and are only ever read in order.
create index events_by_name on events (run_id, name, seq) where name is not null and type not in (
    'step_started', 'step_completed', 'wait_started', 'wait_completed',
    'signal_received', 'update_received', 'update_replied'
);

-- An index over the logs: what was asked and answered is in the two entries.
create table approvals (
    tenant_id text not null,
    key text not null,
    run_id uuid not null references runs on delete cascade,
    root_id uuid not null,
    status text not null default 'pending',
    requested_seq bigint not null,
    resolved_seq bigint,
    created_at timestamptz not null default now(),
    expires_at timestamptz,
    primary key (tenant_id, key)
);
create index approvals_listed on approvals (tenant_id, status, created_at);
create index approvals_of_run on approvals (run_id);
create index approvals_of_root on approvals (root_id);

create table model_calls (
    run_id uuid not null references runs on delete cascade,
    key text not null,
    root_id uuid not null,
    model text not null,
    input_tokens bigint not null,
    output_tokens bigint not null,
    primary key (root_id, key)
);
create index model_calls_of_run on model_calls (run_id);

-- Kept apart from `model_calls`, so that deleting a run refunds nothing.
create table daily_usage (
    tenant_id text not null,
    day date not null,
    model text not null,
    calls bigint not null,
    input_tokens bigint not null,
    output_tokens bigint not null,
    primary key (tenant_id, day, model)
);

create table schedules (
    tenant_id text not null references tenants,
    name text not null,
    id uuid not null unique default gen_random_uuid(),
    cron text not null,
    timezone text not null,
    workflow_name text not null,
    definition_id uuid references definitions, -- null follows the name's latest version
    inputs json not null,
    max_active_runs int,
    catchup boolean not null,
    is_active boolean not null,
    next_run_at timestamptz not null,
    last_error text,
    created_at timestamptz not null default now(),
    primary key (tenant_id, name)
);
create index schedules_due on schedules (next_run_at) where is_active;

create table schedule_runs (
    schedule_id uuid not null references schedules (id) on delete cascade,
    scheduled_for timestamptz not null,
    run_id uuid not null references runs on delete cascade,
    primary key (schedule_id, scheduled_for)
);
create index schedule_runs_of_run on schedule_runs (run_id);
