alter table workers
    add column process text, -- tells workers on the same host whether it still exists
    add column clock_behind float8 not null default 0; -- seconds behind the database's clock

-- The workers that have held their advisory lock since the last outage. A crash or a promotion
-- empties an unlogged table, and a clean restart changes the server's start time.
create unlogged table worker_locks (
    worker_id int primary key references workers on delete cascade,
    server_started_at timestamptz not null
);
