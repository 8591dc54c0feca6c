-- A chat protocol's stream broke at this event, so its client lacks the end of that turn.
create table cut_off_streams (
    run_id uuid primary key references runs on delete cascade,
    seq bigint not null
);
