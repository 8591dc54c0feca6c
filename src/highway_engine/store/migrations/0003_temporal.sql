-- How far a run on Temporal and its log have heard of each other.
alter table runs
    add column relayed_seq bigint not null default 0, -- 0 until its workflow has been started
    add column recorded_batch bigint not null default 0;

-- Activity inputs that are too large or too private for Temporal, until they have been used.
create table parcels (
    run_id uuid not null references runs on delete cascade,
    digest text not null,
    data bytea not null,
    primary key (run_id, digest)
);

-- One row, made on first use. It names this database's task queue.
create table installation (
    is_only boolean primary key default true check (is_only),
    id uuid not null default gen_random_uuid()
);
