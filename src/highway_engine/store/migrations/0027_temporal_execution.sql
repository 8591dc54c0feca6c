-- Temporal's own id for the execution that last opened the run. Each snapshot begins another.
alter table runs add column temporal_run_id text;

-- The latest workflow task that has written for the run. It fences off earlier ones' local writes.
alter table runs add column temporal_task bigint;
