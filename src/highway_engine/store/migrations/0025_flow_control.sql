-- The recent starts that count against each rate limit, numbered in order. Under a limit of N in a
-- period, a start must be a whole period after the one N before it. That is exact for every window,
-- and reads two rows whatever N is. A bucket is a hash of what is limited, so it holds nobody's text.
create table rate_starts (
    bucket uuid not null,
    number bigint not null,
    at timestamptz not null,
    expires_at timestamptz not null,
    reserved_for uuid, -- a run that may start. `settle_starts` finds out when it did
    is_late boolean not null default false, -- that run has let a whole period pass
    primary key (bucket, number)
);
create index rate_starts_expiring on rate_starts (expires_at) where reserved_for is null;
create index rate_starts_reserved on rate_starts (bucket, expires_at)
    where reserved_for is not null;

-- The earliest time of the next start, if `ahead` others are to start first. It is `as_of` if there
-- is room. The caller holds a lock of its own on the bucket, from this until `rate_take` commits,
-- and has settled any starts that it has reserved.
create function rate_opens_at(
    of_bucket uuid, allowed int, per interval, ahead int, as_of timestamptz
) returns timestamptz stable language plpgsql as $$ begin
    return case when ahead >= allowed then as_of + per else greatest(as_of, (
        select case when reserved_for is null then at + per else expires_at end from rate_starts
        where bucket = of_bucket and number = 1 + ahead - allowed + (
            select number from rate_starts where bucket = of_bucket order by number desc limit 1
        )
    )) end;
end $$;

create function rate_take(of_bucket uuid, per interval, as_of timestamptz, for_run uuid default null)
returns void volatile language plpgsql as $$ begin
    insert into rate_starts values (of_bucket, 1 + coalesce((
        select number from rate_starts where bucket = of_bucket order by number desc limit 1
    ), 0), as_of, as_of + per, for_run);
end $$;

-- A run may wait long for a worker after a rate limit has let it through. If its start counted from
-- then, such runs would all start at once. So it counts from the run's first event of its own, and
-- is reserved for another period while there is none.
create function settle_starts(of_bucket uuid, as_of timestamptz) returns void
volatile language plpgsql as $$ begin
    update rate_starts s set (at, expires_at, reserved_for, is_late) = (
        select coalesce(started_at, as_of), coalesce(started_at, as_of) + (s.expires_at - s.at),
            case when started_at is null and (status in ('pending', 'paused')
                or status = 'running' and owner is null) then id end, -- it was resumed
            started_at is null
        from (select) as always left join runs r on r.id = s.reserved_for, lateral (select (
            select at from events where run_id = r.id and epoch is not null and at >= s.at
            order by seq limit 1
        )) as first_event (logged_at), lateral (
            select coalesce(logged_at, case when r.id is null or r.ended_at is not null
                then greatest(s.at, r.ended_at) end)
        ) as start (started_at)
    ) where bucket = of_bucket and reserved_for is not null and expires_at <= as_of;
end $$;

-- A late run, whose queue may have no worker, takes the next number when its turn comes round. So it
-- keeps one of the period's starts, and the runs behind it do not wait for it.
create function skip_late_starts(of_bucket uuid, allowed int) returns void
volatile language plpgsql as $$ begin
    loop
        update rate_starts set number = number + allowed, is_late = false
        where bucket = of_bucket and is_late and number = 1 - allowed + (
            select number from rate_starts where bucket = of_bucket order by number desc limit 1
        );
        exit when not found;
    end loop;
end $$;


-- Queues and priorities

alter table runs
    add column queue text not null default 'default',
    add column priority smallint not null default 0,
    add column is_gated boolean not null default false, -- it has a gate to pass before it starts
    add column has_tickets boolean not null default false; -- until the gates know of its end
alter table workers add column queues text[] not null default '{default}';
alter table schedules add column queue text;
alter table definitions add column flow json; -- null if it was stored before there were queues
alter table python_workflows add column flow json;

-- The queue from which a run is claimed. It has none while it is gated. An ended run has only to
-- tell its parent, which any worker can do, so all of them serve the queue ''.
create function claim_queue(queue text, is_gated boolean, ended_at timestamptz) returns text
immutable return case when ended_at is not null then '' when not is_gated then queue end;

create index runs_to_claim_by_queue
    on runs (runtime, claim_queue(queue, is_gated, ended_at), priority, claim_at)
    where claim_at is not null;
drop index runs_to_claim_in_turns;
create index runs_to_claim_in_turns
    on runs (tenant_id, claim_queue(queue, is_gated, ended_at), priority, claim_at)
    where claim_at is not null;
create index runs_suspected on runs (claim_at) where claim_at is not null and crashes > 0;

-- A line is the runs of one queue and priority, and is one range of those indexes. This finds the
-- lines that have any runs, and reads one row of each.
create function claim_lines(on_runtime text, queues text[])
returns table (queue text, priority smallint) stable begin atomic
    with recursive lines (queue, priority) as (
        select unnest(queues || ''::text), (-32768)::smallint
        union all
        select l.queue, next.priority from lines l, lateral (
            select priority from runs r
            where claim_at is not null and runtime = on_runtime
                and claim_queue(r.queue, is_gated, ended_at) = l.queue and priority > l.priority
            order by priority, claim_at limit 1
        ) next
    )
    select queue, priority from lines where priority > -32768;
end;

-- Use it with `order by priority, claim_at`. If it said `priority = of_priority`, the index on
-- `claim_at` alone would give that order too, and a plan might read through every other line.
create function is_due_in_line(run runs, of_queue text, of_priority smallint, as_of timestamptz)
returns boolean stable
return run.claim_at is not null and claim_queue(run.queue, run.is_gated, run.ended_at) = of_queue
    and run.priority >= of_priority
    and (run.priority, run.claim_at) <= (of_priority, greatest(now(), as_of));


-- Gates
--
-- A gate is one limit of one workflow, for one value of its key. A run is created with a ticket for
-- each gate that it must pass, and passes them in order. A gate is looked at only when it is due:
-- a run has come or gone, or its time has come. So a long line at one gate costs the others nothing.

create table tickets (
    run_id uuid not null references runs on delete cascade,
    position smallint not null,
    gate_id uuid not null,
    kind text not null, -- debounce, concurrency or rate
    key_value text not null, -- only to be shown
    priority smallint not null,
    number bigint generated always as identity,
    -- later: the run is at an earlier gate. waiting: it is in line. aside: it is paused.
    -- holding: it has one of the slots of a limit on concurrency. dropped: it is to be cancelled.
    state text not null,
    replaced_by uuid,
    primary key (run_id, position)
) with (autovacuum_vacuum_scale_factor = 0.02);
create index tickets_by_age on tickets (gate_id, state, number);
create index tickets_by_priority on tickets (gate_id, priority desc, number) where state = 'waiting';
create index tickets_dropped on tickets (number) where state = 'dropped';

create function issue_tickets(to_run uuid, priority smallint, given jsonb) returns void
volatile language plpgsql as $$ begin
    insert into tickets (run_id, position, gate_id, kind, key_value, priority, state)
    select to_run, place, (ticket->>'gate_id')::uuid, ticket->>'kind', ticket->>'key_value',
        priority, case when place = 1 then 'waiting' else 'later' end
    from jsonb_array_elements(given) with ordinality as each (ticket, place);
end $$;

-- A gate has a row while any run waits at it or holds one of its slots.
create table gates (
    id uuid primary key,
    tenant_id text not null,
    workflow_name text not null,
    kind text not null,
    due_at timestamptz,
    overtakes int not null default 0, -- how many runs in a row have passed before the oldest
    burst_began_at timestamptz
) with (autovacuum_vacuum_scale_factor = 0.02);
create index gates_due on gates (due_at) where due_at is not null;
create index gates_of_workflow on gates (tenant_id, workflow_name, kind);

-- The runs whose gates have news of them. A gated run is due when it is new, and after each message
-- or command. No writer of a log has to know of gates, and no crash can lose a slot.
create index runs_for_gates on runs (is_gated, created_at desc)
    where has_tickets and (ended_at is not null or is_gated and claim_at is not null);

create view gate_news as
select id, is_gated, created_at from runs
where has_tickets and (ended_at is not null or is_gated and claim_at is not null);

create view next_gate_time as
select least(
    (select min(due_at) from gates),
    (select '0001-01-02'::timestamptz from gate_news order by is_gated, created_at desc limit 1)
) as due_at;

-- Counts no further than `most`. The order keeps the plan to the index.
create function count_tickets(of_gate uuid, in_state text, most bigint)
returns table (total bigint) stable begin atomic
    select count(*) from (
        select from tickets where gate_id = of_gate and state = in_state order by number limit most
    ) counted;
end;

-- The limit of this kind that the run's workflow has now.
create function flow_rule(of_run uuid, kind text) returns table (rule json) stable begin atomic
    select case when definition_id is null
        then (select flow from python_workflows where name = r.workflow_name)
        else (select flow from definitions where id = r.definition_id)
    end -> kind from runs r where id = of_run;
end;

-- Frees the slots of runs that have ended, and makes the gates of those and of new runs due.
-- The newest go first, so that a backlog of news does not delay another key.
create function read_gate_news(as_of timestamptz) returns int volatile language plpgsql as $$
declare
    run record;
    total int := 0;
begin
    for run in
        update runs r set
            has_tickets = ended_at is null,
            is_gated = ended_at is null,
            due_at = case when ended_at is not null then due_at end,
            status = case when ended_at is null and status <> 'paused' then 'pending' else status end
        where id = any(array(
            select id from gate_news order by is_gated, created_at desc limit 100
            for no key update skip locked
        ))
        returning id, tenant_id, workflow_name, status, last_seq, ended_at
    loop
        total := total + 1;
        insert into gates as g (id, tenant_id, workflow_name, kind, due_at)
        select gate_id, run.tenant_id, run.workflow_name, kind, as_of from tickets
        where run_id = run.id and state <> 'later'
        on conflict (id) do update set due_at = as_of where g.due_at is null or g.due_at > as_of;

        if run.ended_at is not null then
            delete from tickets where run_id = run.id;
        elsif run.last_seq > 1 then
            update tickets set state = case
                when exists (select from events where run_id = run.id and key = 'cancel')
                then 'dropped' when run.status = 'paused' then 'aside' else 'waiting' end
            where run_id = run.id and state in ('waiting', 'aside');
        end if;
    end loop;
    return total;
end $$;

-- Sends a run on to its next gate, or to its queue.
create function pass_gate(ticket tickets) returns void
volatile language plpgsql as $$ begin
    if ticket.kind = 'concurrency' then
        update tickets set state = 'holding'
        where run_id = ticket.run_id and position = ticket.position;
    else
        delete from tickets where run_id = ticket.run_id and position = ticket.position;
    end if;
    update tickets set state = 'waiting'
    where run_id = ticket.run_id and position = ticket.position + 1;
    update runs set is_gated = found, due_at = clock_timestamp() where id = ticket.run_id;
end $$;

-- Lets through as many runs as the gate's limit allows, up to `until`, and sets its next due time.
create function open_gate(gate gates, as_of timestamptz, until timestamptz) returns void
volatile language plpgsql as $$
declare
    newest tickets;
    oldest tickets;
    head tickets;
    rule json;
    per interval;
    held int;
    run_status text;
begin
    -- The newest run has the newest version's limit. If the limit was removed, all may pass.
    select run_id, number, (select f.rule from flow_rule(run_id, gate.kind) f)
    into newest.run_id, newest.number, rule
    from tickets where gate_id = gate.id and state = 'waiting' order by number desc limit 1;
    select count(*) into held from tickets where gate_id = gate.id and state = 'holding';
    per := make_interval(secs => coalesce(rule->>'per', rule->>'seconds')::float8);
    if gate.kind = 'rate' then
        perform settle_starts(gate.id, as_of);
    end if;

    loop
        gate.due_at := null;
        select * into oldest from tickets
        where gate_id = gate.id and state = 'waiting' and number <= newest.number
        order by number limit 1; -- a run that has come since is news, and makes the gate due again
        exit when not found;

        head := oldest;
        if rule is null then
            gate.due_at := as_of;
        elsif gate.kind = 'debounce' then
            select * into head from tickets
            where gate_id = gate.id and state = 'waiting' and number = newest.number;
            exit when not found;
            update tickets set state = 'dropped', replaced_by = newest.run_id
            where gate_id = gate.id and state = 'waiting' and number < newest.number;
            gate.burst_began_at := coalesce(
                gate.burst_began_at, (select created_at from runs where id = oldest.run_id)
            );
            gate.due_at := least(
                (select created_at from runs where id = newest.run_id) + per,
                gate.burst_began_at + make_interval(secs => (rule->>'max_wait')::float8)
            );
        else
            if gate.overtakes < 9 then -- the tenth goes to the oldest, so that nobody starves
                select * into head from tickets where gate_id = gate.id and state = 'waiting'
                order by priority desc, number limit 1;
            end if;
            if gate.kind = 'rate' then
                perform skip_late_starts(gate.id, (rule->>'count')::int);
                gate.due_at := rate_opens_at(gate.id, (rule->>'count')::int, per, 0, as_of);
            elsif held < (rule->>'count')::int then
                gate.due_at := as_of;
            end if;
        end if;
        exit when gate.due_at is null or gate.due_at > as_of or clock_timestamp() > until;

        select status into run_status from runs where id = head.run_id
        for no key update skip locked;
        if not found then
            gate.due_at := as_of + interval '20 ms';
            exit;
        elsif run_status = 'pending' then
            perform pass_gate(head);
            if gate.kind = 'concurrency' then
                held := held + 1;
            elsif gate.kind = 'rate' and rule is not null then
                perform rate_take(gate.id, per, as_of, head.run_id);
            end if;
            gate.overtakes := case when head.number = oldest.number then 0 else gate.overtakes + 1 end;
        else -- whatever changes its status again is news, which puts it back in line
            update tickets set state = 'aside' where run_id = head.run_id and position = head.position;
        end if;
        gate.burst_began_at := null;
    end loop;

    if oldest.run_id is null and held = 0 then
        delete from gates where id = gate.id;
    else
        update gates set (due_at, overtakes, burst_began_at)
            = (gate.due_at, gate.overtakes, gate.burst_began_at)
        where id = gate.id;
    end if;
end $$;

-- One process at a time works at the gates. It does so in single statements, so it cannot freeze
-- while it has the lock.
create function may_work_at_gates() returns boolean volatile
return not exists (select from unhandled_restore)
    and pg_try_advisory_xact_lock(x'6877650025'::bigint) and set_lock_timeout();

-- Does about 20 ms of what is due, since writers wait for the rows that it locks. False if there
-- was nothing that it could do.
create function open_gates(as_of timestamptz) returns boolean volatile language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
    gate gates;
    until timestamptz;
    has_worked boolean;
begin
    if not may_work_at_gates() then
        return false;
    end if;
    has_worked := read_gate_news(as_of) > 0;
    until := clock_timestamp() + interval '20 ms';
    for gate in select * from gates where due_at <= as_of order by due_at limit 200 for update skip locked
    loop
        perform open_gate(gate, as_of, greatest(until, clock_timestamp() + interval '5 ms'));
        has_worked := true;
        exit when clock_timestamp() > until;
    end loop;
    return has_worked;
end $$;
