-- Which run each retry or fork comes from. The link goes when either run is deleted.
create table run_origins (
    run_id uuid primary key references runs on delete cascade,
    original_id uuid not null references runs on delete cascade,
    kind text not null, -- retry or fork
    step_id text, -- null for a retry from the start
    created_at timestamptz not null
);
create index run_origins_of_original on run_origins (original_id, created_at);
