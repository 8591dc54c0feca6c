-- One row, written on first use, that says where and by which transaction it was written. In a
-- restored copy that is no longer true, whatever made the copy.
create table origin (
    is_only boolean primary key default true check (is_only),
    fingerprint text not null
);

-- A dump of 0.1.0 has no such row. It shows by its indexes, which a restore makes after all the
-- tables and their rows, and by a log that has not grown since.
insert into origin (fingerprint)
select 'restored' from pg_constraint c
where conrelid = 'events'::regclass and contype = 'p'
    and 'tenants_pkey'::regclass::oid > 'events'::regclass::oid
    and not exists (select from events e where age(e.xmin) < age(c.xmin) and age(e.xmin) <> 0);
