-- Processes of the last release may be at work. Were these tables locked one by one, with long
-- updates in between, the migration would be the loser of every deadlock with them.
lock table runs, workers, approvals, shared_events;

-- An agent's confirmation of a tool call is a `tool_call`; a workflow's own request a `workflow`.
alter table approvals
    add column kind text not null default 'workflow',
    add column chat_id uuid, -- the run whose user can withdraw it by writing
    add column heard_up_to bigint, -- how much of that run's log the agent had dealt with
    add column checks_edits boolean not null default false; -- an edit needs the tool's own code

-- Older confirmations are known by their shape, and by the `tool_data` that an agent sets first.
update approvals a set kind = 'tool_call', checks_edits = true
from events e, lateral (select replace(e.payload::text, '\u0000', '\u0001')::json) as p (request)
where e.run_id = a.run_id and e.seq = a.requested_seq
    and request->>'title' = request->'approval_data'->>'tool'
    and json_typeof(request->'approval_data'->'arguments') = 'object'
    and json_typeof(request->'arguments_schema') = 'object'
    and exists (
        select from events
        where run_id = a.run_id and name = 'tool_data' and type = 'variable_set' and seq < e.seq
    );

-- Their chat is the nearest run that is no sub-agent, if that was listening for messages.
with recursive lineage as (
    select a.tenant_id, a.key, e.at, r.id, r.parent_id, r.workflow_name
    from approvals a
        join runs r on r.id = a.run_id
        join events e on e.run_id = a.run_id and e.seq = a.requested_seq
    where a.kind = 'tool_call' and a.status = 'pending'
    union all
    select l.tenant_id, l.key, l.at, r.id, r.parent_id, r.workflow_name
    from lineage l join runs r on r.id = l.parent_id where l.workflow_name = '_sub_agent'
)
update approvals a set chat_id = l.id, heard_up_to = (
    select coalesce(
        max(seq) filter (where key = 'approval_requested:' || l.key),
        max(seq) filter (where at <= l.at)
    ) from events where run_id = l.id
)
from lineage l
where (a.tenant_id, a.key) = (l.tenant_id, l.key) and l.workflow_name <> '_sub_agent' and (
    select type <> 'wait_cancelled' from events
    where run_id = l.id and type like 'wait\_%' and name ~ '^(user_message\|stop\|end_chat|stop):'
    order by seq desc limit 1
);
