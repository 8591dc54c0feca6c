-- False for a worker behind a pooler, which has no session to hold a lock in.
alter table workers add column uses_lock boolean not null default true;
