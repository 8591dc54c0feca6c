-- Finished replies are stored compactly, by `store/log/compaction.py`. No event changes for a
-- reader: `store/log/reader.py` gives back the same numbers, times and bytes.

alter table events
    -- Set on a pack, which is one row for the deltas from here to its `seq`.
    add column first_seq bigint,
    -- Set if the payload lacks text that a `message_completed` has too. It holds the distance to
    -- that row, the byte at which the text starts there, its length, and where it belongs here.
    add column shared_text int[];

create function with_shared_text(of_run uuid, of_seq bigint, part json, shared int[])
returns json stable strict language plpgsql set enable_seqscan = off as $$
begin
    return (
        select convert_from(overlay(
            convert_to(part::text, 'UTF8')
            placing substr(convert_to(payload::text, 'UTF8'), shared[2] + 1, shared[3])
            from shared[4] + 1 for 0
        ), 'UTF8')::json
        from events where run_id = of_run and seq = of_seq + shared[1]
    );
end $$;

-- Any query that reads the payload of a pack, `step_completed` or `update_replied` needs this.
create function whole_payload(run_id uuid, seq bigint, payload json, shared_text int[])
returns json stable
return coalesce(with_shared_text(run_id, seq, payload, shared_text), payload);

-- About how many bytes a row's events have. A pack gives the number of deltas before its last.
create function whole_size(size int, more_deltas bigint, shared_text int[]) returns int immutable
return size + coalesce(shared_text[3], 0) + coalesce(100 * more_deltas::int, 0);

-- Whether a reply's last delta has been neither discarded nor replaced by its message.
create function is_streaming(of_run uuid, message_id text) returns boolean stable cost 1
return (
    select type = 'message_delta' from events
    where run_id = of_run and name between message_id and message_id
        and type in ('message_delta', 'message_discarded', 'message_completed')
    order by name desc, seq desc limit 1
);

-- The row that holds an event, if the log has that event.
create function row_of_event(of_run uuid, of_seq bigint) returns table (
    run_id uuid, seq bigint, first_seq bigint, at timestamptz, epoch int, type text, name text,
    payload json, shared_text int[], size int
) stable begin atomic
    select * from (
        select run_id, seq, first_seq, at, epoch, type, name, payload, shared_text, size
        from events where (run_id, seq) >= (of_run, of_seq) and run_id <= of_run
        order by run_id, seq limit 1
    ) e where coalesce(first_seq, seq) <= of_seq;
end;

-- Nothing is compacted while a worker of 0.1.0 runs, which would replay a reply without its text.
alter table workers add column reads_packs boolean not null default false;

create table uncompacted_replies (
    run_id uuid not null references runs on delete cascade,
    seq bigint not null, -- of its `message_completed` or `message_discarded`
    first_seq bigint not null, -- of its first delta that is not packed
    queued_at timestamptz not null default now(),
    primary key (run_id, seq)
);

-- For the trigger on `events`, which calls it with the end of each reply.
create function queue_reply(ending events) returns void language plpgsql as $$
declare
    -- With a range of names, only `events_by_name` has this order.
    deltas bigint[] := array(
        select seq from events
        where run_id = ending.run_id and name between ending.name and ending.name
            and type = 'message_delta'
        order by name, seq limit 2
    );
begin
    -- A short reply that came in one piece is not worth the work.
    if deltas[1] < ending.seq and (cardinality(deltas) > 1 or ending.size > 500) then
        insert into uncompacted_replies values (ending.run_id, ending.seq, deltas[1])
        on conflict do nothing;
    end if;
end $$;

insert into uncompacted_replies
select * from (
    select run_id, max(seq) filter (where type <> 'message_delta') as seq,
        min(seq) filter (where type = 'message_delta') as first_seq
    from events where type in ('message_delta', 'message_completed', 'message_discarded')
    group by run_id, name
) replies where first_seq < seq and run_id in (select id from runs);

-- An index over the steps in a log, which `store/log/step_index.py` brings up to date.
create table step_counts (
    run_id uuid primary key references runs on delete cascade,
    through bigint not null default 0, -- the last event that is indexed
    counts json not null default '{}' -- of steps, by status
);

create table steps (
    run_id uuid not null,
    digest bigint not null, -- of the step's id, which may be too long for an index
    number int not null, -- from 0, in the order in which steps began
    status text not null,
    seqs bigint[] not null, -- of its events
    primary key (run_id, digest)
);
create index steps_in_order on steps (run_id, number);
create index steps_by_status on steps (run_id, status, number) where status <> 'succeeded';

-- A foreign key would do the same, but checking it for each step would slow indexing.
create function delete_steps() returns trigger language plpgsql as $$ begin
    delete from steps where run_id = old.run_id;
    return null;
end $$;
create trigger delete_steps after delete on step_counts
for each row execute function delete_steps();
