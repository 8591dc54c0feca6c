-- Logic that several queries share. No table changes.
--
-- The planner inlines each of these into the query that uses it, so indexes apply as usual and a
-- column that nobody selects costs nothing. For that, a function must be a single SQL statement,
-- and must return a table if it has a subquery.

-- Always true. `where (select set_lock_timeout())` makes the rest of the transaction give up on a
-- lock after 50 ms. Unlike `set`, it costs no round trip and works behind a pooler.
create function set_lock_timeout() returns boolean volatile
return set_config('lock_timeout', '50ms', true) is not null;

-- A run, at depth 0, and its ancestors. `child_id` is the run one level below.
create function run_lineage(start_id uuid) returns table (
    id uuid, child_id uuid, depth int, workflow_name text, definition_id uuid, ended_at timestamptz
) stable begin atomic
    with recursive lineage as (
        select id, parent_id, null::uuid as child_id, 0 as depth,
            workflow_name, definition_id, ended_at
        from runs where id = start_id
        union all
        select r.id, r.parent_id, l.id, l.depth + 1, r.workflow_name, r.definition_id, r.ended_at
        from lineage l join runs r on r.id = l.parent_id
    )
    select id, child_id, depth, workflow_name, definition_id, ended_at from lineage;
end;

-- Whether a worker that has this runtime and these Python workflows can claim the run now.
create function is_claimable(run runs, worker_time timestamptz, on_runtime text, workflows text[])
returns boolean stable
return run.claim_at <= greatest(now(), worker_time) and run.runtime = on_runtime and (
    run.definition_id is not null or run.workflow_name = any(workflows) or run.ended_at is not null
);

-- One row while a writer may still act for a run: the run has not changed hands, and on Temporal
-- the event that ends the writer's attempt is not in the log.
create function valid_fence(fenced_id uuid, fencing_token int, end_key text)
returns table (id uuid) stable begin atomic
    select r.id from runs r where r.id = fenced_id and r.epoch = fencing_token
        and not exists (select from events where run_id = r.id and key = end_key);
end;

-- The runs that a restore has paused, and that nobody has resumed or cancelled since.
create view held_runs as
select run_id, payload from events pause
where type = 'workflow_paused' and name = 'restored' and not exists (
    select from events
    where run_id = pause.run_id and seq > pause.seq
        and type in ('workflow_resumed', 'cancel_requested')
);

-- The payload of the event that says why a run is held, failed or parked, if it is.
create function run_error(of_run uuid, status text, last_seq bigint)
returns table (error_payload json, is_cancel_pending boolean) stable begin atomic
    select case status
        when 'paused' then (select payload from held_runs where run_id = of_run limit 1)
        when 'failed' then (select payload from events where run_id = of_run and seq = last_seq)
        when 'parked' then (
            select payload from events
            where run_id = of_run and type = 'workflow_parked' and name = 'parked'
            order by seq desc limit 1
        ) end,
        case when status = 'parked' then (
            select true from events where run_id = of_run and key = 'cancel'
        ) end;
end;

-- Every approval, with the status that it has at a given time.
--
-- A run closes its own approval when it reads a cancel or a message from its user, but that needs
-- a worker. `status` reads the same from the logs, so it holds once the event is acknowledged.
create function approval_states(as_of timestamptz) returns table (
    tenant_id text, key text, alias text, run_id uuid, root_id uuid, chat_id uuid, kind text,
    created_at timestamptz, expires_at timestamptz, stored_status text, status text,
    cancelled_run_id uuid, workflow_name text, request json, decision json
) stable begin atomic
    select a.tenant_id, a.key, a.alias, a.run_id, a.root_id, a.chat_id, a.kind,
        a.created_at, a.expires_at, a.status,
        case when a.status <> 'pending' then a.status else coalesce(
            by_user.status,
            case
                when sub_agent.is_stopped or cancelled.run_id is not null then 'cancelled'
                when a.expires_at <= as_of then 'expired'
                else 'pending' end
        ) end,
        cancelled.run_id,
        (select workflow_name from runs where id = a.run_id),
        (select payload from events where run_id = a.run_id and seq = a.requested_seq),
        (select payload from events where run_id = a.run_id and seq = a.resolved_seq)
    from approvals a,

    -- The user has written, stopped the turn or ended the chat. A message counts only if the agent
    -- will accept it: it has text that is not all spaces, as Python defines them. PostgreSQL cannot
    -- take apart JSON that has a NUL, so that is replaced first.
    lateral (select (
        select case name when 'user_message' then 'superseded' else 'cancelled' end from events
        where run_id = a.chat_id and seq > a.heard_up_to
            and type in ('signal_received', 'update_received')
            and (a.expires_at is null or at < a.expires_at)
            and case when name <> 'user_message' then name in ('stop', 'end_chat') else (
                select json_typeof(sent->'message') = 'string'
                    and sent->>'message' ~
                        '[^\t-\r\u001c- \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]'
                    and coalesce(json_typeof(sent->'timezone'), 'null') in ('string', 'null')
                from (select replace(payload::text, '\u0000', '\u0001')::json->'payload') as m (sent)
            ) end
        order by seq limit 1
    )) as by_user (status),

    -- A sub-agent obeys a `stop` that is sent to its own run, and passes it to its sub-agents.
    lateral (select (
        select l.workflow_name = '_sub_agent' from run_lineage(a.run_id) l
        where l.workflow_name <> '_sub_agent' or exists (
            select from events
            where run_id = l.id and name = 'stop' and type in ('signal_received', 'update_received')
        )
        order by l.depth limit 1
    )) as sub_agent (is_stopped),

    -- The nearest run of the lineage that has ended or was asked to cancel withdraws the approval,
    -- unless the approval is part of that run's clean-up. It is if it, or the child that it comes
    -- from, began after the cancel reached the code. A child that still asks after the grace period
    -- (CANCEL_GRACE_SECONDS) is one that the clean-up has chosen to keep.
    lateral (select (
        select case when l.ended_at is not null or not exists (
            select from events delivered
            where run_id = l.id and seq > cancel.seq and type = 'cancel_delivered' and case
                when l.child_id is null then a.requested_seq > delivered.seq
                else a.created_at > delivered.at + interval '30 seconds' or not exists (
                    select from events
                    where run_id = l.id and seq < delivered.seq and type = 'child_started'
                        and strpos(payload::text, l.child_id::text) > 0
                ) end
        ) then l.id end
        from run_lineage(a.run_id) l,
            lateral (select (select seq from events where run_id = l.id and key = 'cancel'))
                as cancel (seq)
        where l.ended_at is not null or cancel.seq is not null
        order by l.depth limit 1
    )) as cancelled (run_id);
end;

-- The workers that should hold their advisory lock, and do not. Its first key spells "hwe".
create view workers_without_lock as
select id from workers w where uses_lock and not exists (
    select from pg_locks
    where locktype = 'advisory' and classid = x'687765'::int and objid = w.id and objsubid = 2
        and database = (select oid from pg_database where datname = current_database())
);

-- `origin.fingerprint` is this id, followed by the id of the transaction that wrote the row.
create view database_identity as
select concat_ws(
    ' ', (select oid from pg_database where datname = current_database()), 'origin'::regclass::oid
) as id;

-- One row from when a restore begins until the work in it has been put on hold.
create view unhandled_restore as
select where not exists (
    select from origin, database_identity
    where is_only and fingerprint = concat_ws(' ', id, origin.xmin)
);
