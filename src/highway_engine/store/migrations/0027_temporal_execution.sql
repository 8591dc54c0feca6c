-- Temporal's own id for the execution that last opened the run. Each snapshot begins another.
alter table runs add column temporal_run_id text;
