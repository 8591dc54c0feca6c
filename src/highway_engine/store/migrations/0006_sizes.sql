-- pg_column_size gives a payload's size after compression, which may be a hundredth of this.
alter table events add column size int generated always as (octet_length(payload::text)) stored;

create index tokens_of_run on tokens (run_id) where run_id is not null;
