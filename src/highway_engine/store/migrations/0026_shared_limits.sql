-- The shares of the limits on requests, streams and model calls. The processes write them again
-- whenever they find them gone, so they need not survive a crash.
create unlogged table share_holders (
    id uuid primary key,
    seen_at timestamptz not null
);

create unlogged table shares (
    quota uuid not null, -- a hash of what is limited
    holder uuid not null references share_holders on delete cascade,
    share int not null,
    wanted int not null, -- as of the holder's last write. Above `share`, the holder is short
    grew_at timestamptz,
    is_recalled boolean not null default false, -- another has run short since that write
    primary key (quota, holder)
);
create index shares_of_holder on shares (holder);
create index shares_contended on shares (quota) where wanted > share or is_recalled;

-- Set a holder's share to what it asks for, as far as the others' shares leave room. What it has in
-- use cannot be taken away. The caller holds the lock on all shares.
create function claim_share(
    of_quota uuid, of_holder uuid, total int, asked int, in_use int, now_wanted int
) returns void volatile language plpgsql as $$
declare
    granted int := greatest(in_use, least(asked, total - (
        select coalesce(sum(share), 0) from shares where quota = of_quota and holder <> of_holder
    )));
begin
    if now_wanted > granted and not exists (
        select from shares where (quota, holder) = (of_quota, of_holder) and wanted > share
    ) then
        update shares set is_recalled = true
        where quota = of_quota and holder <> of_holder and share > 0;
    end if;
    insert into shares as s
    values (of_quota, of_holder, granted, now_wanted, case when granted > 0 then now() end)
    on conflict (quota, holder) do update set
        share = granted, wanted = now_wanted, is_recalled = false,
        grew_at = case when granted > s.share then now() else s.grew_at end;
end $$;

-- Renew a holder's lease, make its claims and drop the shares that it is done with. Returns every
-- share of the quotas that it has claimed or that are contended, or one row of nulls if its lease
-- had run out.
create function exchange_shares(
    of_holder uuid, lease interval, is_new boolean, dropped uuid[],
    quotas uuid[], totals int[], asks int[], uses int[], wants int[]
) returns setof shares volatile language plpgsql as $$ begin
    perform pg_advisory_xact_lock(x'687773'::int, 0), set_config('synchronous_commit', 'off', true);
    if exists (select from unhandled_restore) then -- whose tables may have no keys yet
        raise object_not_in_prerequisite_state using message = 'The database is being restored.';
    end if;
    update share_holders set seen_at = now() where id = of_holder;
    if not found and not is_new then
        return next null::shares;
        return;
    end if;
    insert into share_holders values (of_holder, now()) on conflict do nothing;
    delete from share_holders where seen_at not between now() - lease and now() + lease;
    delete from shares where holder = of_holder and quota = any(dropped);
    perform claim_share(quota, of_holder, total, asked, in_use, wanted)
    from unnest(quotas, totals, asks, uses, wants) as claim (quota, total, asked, in_use, wanted);
    return query select * from shares where quota = any(quotas || array(
        select quota from shares where wanted > share or is_recalled
    )) order by grew_at nulls first, holder;
end $$;

-- A step that has a limit on concurrency or rate has a row here from when it asks to start until
-- its attempt ends. It waits, is then called, and holds its permit once its worker has asked again.
create table step_permits (
    run_id uuid not null,
    step_id text not null,
    ticket bigint generated always as identity,
    queue uuid not null, -- the bucket of its slots or, if it has only a rate, that of its rate
    slots int,
    rate_bucket uuid not null, -- the same as `queue` if it has no rate
    rate int,
    per interval,
    check_at timestamptz, -- on the first that waits: when to look at the queue again
    is_rate_bound boolean not null default false, -- with `check_at`: it has a slot, but no start
    called_until timestamptz, -- null while it waits. Its room is kept for it until then
    worker_id int references workers on delete set null, -- the holder
    start_number bigint, -- its row in `rate_starts`
    primary key (run_id, step_id)
) with (autovacuum_vacuum_scale_factor = 0.02);
create index step_permits_waiting on step_permits (queue, rate_bucket, ticket)
    where called_until is null;
create index step_permits_admitted on step_permits (queue) where called_until is not null;
create index step_permits_called on step_permits (rate_bucket)
    where called_until is not null and worker_id is null;
create index step_permits_to_check on step_permits (check_at) where check_at is not null;
create index step_permits_first on step_permits (queue) where check_at is not null;
create index step_permits_rate_bound on step_permits (rate_bucket, ticket) where is_rate_bound;
create index step_permits_held on step_permits (worker_id) where worker_id is not null;

-- Call as many of a queue's steps as there is room for, oldest first. Steps
-- whose rates have different keys do not hold each other up. A paused or parked run's step is
-- called with no room kept for it, and asks again when the run goes on.
create function call_steps(of_queue uuid, as_of timestamptz) returns void
volatile language plpgsql set enable_seqscan = off set enable_bitmapscan = off as $$
declare
    patience constant interval := '10 seconds';
    recheck constant interval := '5 seconds'; -- for slots that a crash or a lapsed call has freed
    step step_permits;
    bucket uuid;
    free int;
    ahead int;
    opens_at timestamptz;
    is_active boolean;
begin
    update step_permits set check_at = null, is_rate_bound = false
    where queue = of_queue and check_at is not null;
    select * into step from step_permits where queue = of_queue and called_until is null
    order by rate_bucket, ticket limit 1;
    if not found then
        return;
    end if;
    if step.slots is not null then
        select step.slots - count(*) into free from step_permits
        where queue = of_queue and called_until is not null
            and (worker_id is not null or called_until > as_of);
    end if;

    for bucket in
        with recursive firsts as (
            select step.rate_bucket, step.ticket
            union all
            select next.* from firsts, lateral (
                select rate_bucket, ticket from step_permits
                where queue = of_queue and called_until is null and rate_bucket > firsts.rate_bucket
                order by rate_bucket, ticket limit 1
            ) next where (free <= 0) is not true
        ) select rate_bucket from firsts order by ticket
    loop
        ahead := null;
        loop
            select * into step from step_permits
            where queue = of_queue and rate_bucket = bucket and called_until is null
            order by ticket limit 1;
            exit when not found;
            if free <= 0 then
                update step_permits set check_at = as_of + recheck
                where (run_id, step_id) = (step.run_id, step.step_id);
                return;
            end if;
            if step.rate is not null then
                ahead := coalesce(ahead, (
                    select count(*) from step_permits
                    where rate_bucket = bucket and called_until > as_of and worker_id is null
                ) + (
                    select count(*) from (
                        select from step_permits
                        where rate_bucket = bucket and is_rate_bound and ticket < step.ticket
                        limit step.rate + 100
                    ) of_other_queues
                ));
                opens_at := rate_opens_at(bucket, step.rate, step.per, ahead, as_of);
                if ahead > 0 then -- they may never start, and there may be many periods' worth
                    opens_at := least(
                        greatest(opens_at, as_of + step.per * (ahead / step.rate)), as_of + recheck
                    );
                end if;
                if opens_at > as_of then
                    update step_permits set check_at = opens_at, is_rate_bound = true
                    where (run_id, step_id) = (step.run_id, step.step_id);
                    exit;
                end if;
            end if;
            is_active := exists (select from runs where id = step.run_id and phase = 'active');
            update step_permits
            set called_until = case when is_active then as_of + patience else '-infinity' end
            where (run_id, step_id) = (step.run_id, step.step_id);
            if is_active then
                free := free - 1;
                ahead := ahead + 1;
            end if;
        end loop;
    end loop;
end $$;

-- Make one worker's changes, and serve the queues that they touch or that are due. Returns what has
-- become of each step that asked.
--
-- Nothing here waits for the disk, since a step's own start is committed before it runs.
create function exchange_permits(of_worker int, as_of timestamptz, changes json)
returns table (of_run uuid, of_step text, answer text)
volatile language plpgsql set enable_seqscan = off set enable_bitmapscan = off as $$
declare
    change record;
    step step_permits;
    is_ours boolean;
    queues uuid[] := '{}';
    asking step_permits[] := '{}';
begin
    perform pg_advisory_xact_lock(x'687773'::int, 1), set_config('synchronous_commit', 'off', true);
    for change in select * from json_to_recordset(changes) as (
        action text, run_id uuid, step_id text,
        queue uuid, slots int, rate_bucket uuid, rate int, per float8
    ) loop
        select * into step from step_permits
        where (run_id, step_id) = (change.run_id, change.step_id);
        -- A worker that has lost a run must not take its step out of the queue.
        is_ours := not exists (
            select from runs where id = change.run_id and runtime = 'native' and ended_at is null
                and owner is distinct from of_worker
        );
        if change.action = 'start' and step.worker_id = of_worker then
            update rate_starts set at = as_of, expires_at = as_of + step.per
            where (bucket, number) = (step.rate_bucket, step.start_number);
        elsif change.action = 'give back' and step.worker_id = of_worker then
            update step_permits set worker_id = null
            where (run_id, step_id) = (step.run_id, step.step_id);
            queues := queues || step.queue;
        elsif change.action = 'release' and (is_ours or step.worker_id = of_worker) then
            delete from step_permits where (run_id, step_id) = (step.run_id, step.step_id);
            queues := queues || step.queue;
        elsif change.action = 'ask' and is_ours then
            queues := queues || step.queue || change.queue;
            if (step.queue, step.rate_bucket, step.called_until > as_of)
                is distinct from (change.queue, change.rate_bucket, true)
            then
                insert into step_permits as p (run_id, step_id, queue, slots, rate_bucket, rate, per)
                values (change.run_id, change.step_id, change.queue, change.slots,
                    change.rate_bucket, change.rate, make_interval(secs => change.per))
                on conflict (run_id, step_id) do update set
                    queue = excluded.queue, slots = excluded.slots, rate = excluded.rate,
                    rate_bucket = excluded.rate_bucket, per = excluded.per,
                    called_until = null, worker_id = null, check_at = null, is_rate_bound = false;
            end if;
            -- `ticket` stays null if the step is new to the queue.
            step.run_id := change.run_id;
            step.step_id := change.step_id;
            asking := asking || step;
        end if;
    end loop;

    perform call_steps(queue, as_of) from (
        select queue from (
            select unnest(queues), null
            union all
            (select queue, ticket from step_permits where check_at <= as_of order by check_at limit 100)
        ) touched (queue, ticket)
        where queue is not null group by queue order by min(ticket)
    ) in_turn;

    foreach step in array asking loop
        of_run := step.run_id;
        of_step := step.step_id;
        answer := case when step.ticket is null then 'queued' else 'waiting' end;
        update step_permits set worker_id = of_worker, called_until = '-infinity'
        where (run_id, step_id) = (of_run, of_step) and called_until > as_of
        returning * into step;
        if found then
            answer := 'granted';
            if step.rate is not null then
                perform rate_take(step.rate_bucket, step.per, as_of);
                update step_permits set start_number = (
                    select max(number) from rate_starts where bucket = step.rate_bucket
                ) where (run_id, step_id) = (of_run, of_step);
            end if;
        end if;
        return next;
    end loop;
end $$;
