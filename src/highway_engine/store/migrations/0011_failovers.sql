-- A failover to a replica that lagged loses the last commits, and every counter goes back with them.

-- It changes when a replica is promoted, and fails on one that is not.
create function current_timeline() returns text language plpgsql stable as $$
begin
    return left(pg_walfile_name('1/1'), 8);
exception when feature_not_supported or insufficient_privilege then -- a hosted server may hide it
    return '';
end $$;

alter table runs add column previous_at timestamptz; -- `updated_at` before the last write

-- Ids are random, since a counter could give a second worker the id of one that lives.
alter table workers alter column id drop identity;
alter table workers
    alter column id set default 1 + floor(random() * 1e9),
    -- It lags behind the server's until the worker has written down what was lost.
    add column timeline text not null default current_timeline(),
    -- How many unrepeatable steps it had begun by then.
    add column steps_begun bigint not null default 0;

-- Attempts at unrepeatable steps that a worker made, and whose start or end a log has lost.
create table lost_steps (
    run_id uuid not null, -- no foreign key: the run may be lost too, and be started again
    step_id text not null,
    started_at timestamptz not null,
    name text not null,
    fingerprint text not null,
    cause bigint not null, -- a checksum of the last signal or update that the run had taken
    worker int,
    outcome json, -- null while it is under way
    used_by text, -- the attempt in the log that stands for this one
    created_at timestamptz not null default now(),
    primary key (run_id, step_id, started_at)
);

-- The numbers that a log has used a second time: those after `kept`, up to `reached`.
create table rewinds (
    run_id uuid not null references runs on delete cascade,
    server_started_at timestamptz not null, -- tells one failover from the next
    kept bigint not null,
    reached bigint not null,
    primary key (run_id, server_started_at)
);
