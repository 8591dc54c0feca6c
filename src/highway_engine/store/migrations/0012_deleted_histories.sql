-- Deleted runs whose histories a worker has yet to delete from Temporal.
create table deleted_histories (
    run_id uuid primary key,
    due_at timestamptz not null
);
create index deleted_histories_due on deleted_histories (due_at);
