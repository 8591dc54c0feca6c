alter table approvals add column role text; -- only a token with this role can decide it

drop function approval_states;

-- Every approval, with the status that it has at a given time.
--
-- A run closes its own approval when it reads a cancel or a message from its user, but that needs
-- a worker. `status` reads the same from the logs, so it holds once the event is acknowledged.
-- Nothing that a user sends withdraws a role's approval.
create function approval_states(as_of timestamptz) returns table (
    tenant_id text, key text, alias text, run_id uuid, root_id uuid, chat_id uuid, kind text,
    role text, created_at timestamptz, expires_at timestamptz, stored_status text, status text,
    cancelled_run_id uuid, workflow_name text, user_id text, request json, decision json
) stable begin atomic
    select a.tenant_id, a.key, a.alias, a.run_id, a.root_id, a.chat_id, a.kind, a.role,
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
        (select user_id from runs where id = a.run_id),
        (select payload from events where run_id = a.run_id and seq = a.requested_seq),
        (select payload from events where run_id = a.run_id and seq = a.resolved_seq)
    from approvals a,

    -- The user has written, regenerated, stopped the turn or ended the chat, or staff have taken
    -- over. A message counts only if the agent will accept it: it has files, or text that is not
    -- all spaces, as Python defines them.
    -- PostgreSQL cannot take apart JSON that has a NUL, so that is replaced first.
    lateral (select (
        select case when name in ('stop', 'end_chat') then 'cancelled' else 'superseded' end
        from events
        where a.role is null and run_id = a.chat_id and seq > a.heard_up_to
            and type in ('signal_received', 'update_received')
            and (a.expires_at is null or at < a.expires_at)
            and case when name = '$staff' then starts_with(
                payload::text, '{"name":"$staff","payload":{"action":"take_over"'
            ) when name <> 'user_message' then name in ('stop', 'end_chat', 'regenerate') else (
                select (sent->'$attachments'->0 is not null or json_typeof(sent->'message') = 'string'
                    and sent->>'message' ~
                        '[^\t-\r\u001c- \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]')
                    and coalesce(json_typeof(sent->'timezone'), 'null') in ('string', 'null')
                from (select replace(payload::text, '\u0000', '\u0001')::json->'payload') as m (sent)
            ) end
        order by seq limit 1
    )) as by_user (status),

    -- A sub-agent obeys a `stop` that is sent to its own run, and passes it to its sub-agents.
    lateral (select (
        select l.workflow_name = '_sub_agent' from run_lineage(a.run_id) l
        where a.role is null and (l.workflow_name <> '_sub_agent' or exists (
            select from events
            where run_id = l.id and name = 'stop' and type in ('signal_received', 'update_received')
        ))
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
