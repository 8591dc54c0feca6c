"""SQL that tells from the logs whether an open approval `a` has been withdrawn.

A run closes its own request when it hears of a cancel or a message. That needs a worker, so these
say the same from the moment at which the event was acknowledged.
"""

from highway_engine.core.approvals import CANCEL_GRACE_SECONDS

# The runs from the approval's own upwards, for as long as `{}` holds of the one below.
_UPWARDS = """
with recursive lineage as (
    select id, parent_id, workflow_name, ended_at, null::uuid as child_id
    from runs where id = a.run_id
    union all
    select p.id, p.parent_id, p.workflow_name, p.ended_at, l.id
    from lineage l join runs p on p.id = l.parent_id where {}
)"""

LINEAGE = f"({_UPWARDS.format('true')} select array_agg(id) from lineage)"

_ASKED_TO_CANCEL = "select seq from events where run_id = l.id and key = 'cancel'"

# The request is part of this run's clean-up: it, or the child that it comes from, began after the
# code had heard of the cancel. A child that goes on asking long after is one that it has spared.
_CLEANS_UP = f"""exists (
    select from events heard
    where run_id = l.id and seq > ({_ASKED_TO_CANCEL}) and type = 'cancel_delivered' and case
        when l.child_id is null then a.requested_seq > heard.seq
        else a.created_at > heard.at + interval '{CANCEL_GRACE_SECONDS} s' or not exists (
            select from events
            where run_id = l.id and seq < heard.seq and type = 'child_started'
                and strpos(payload::text, l.child_id::text) > 0
        ) end
)"""

# A run that has ended or was asked to cancel takes the runs below it along. That stops at a run
# which is cleaning up already: what it asks for meanwhile can be decided.
CANCELLED_RUN = f"""({_UPWARDS.format(f"not {_CLEANS_UP}")}
    select id::text from lineage l
    where ended_at is not null or (exists ({_ASKED_TO_CANCEL}) and not {_CLEANS_UP}) limit 1
)"""

_IS_SENT = "type in ('signal_received', 'update_received')"

# What `chat.protocol.UserMessage` takes. The agent refuses the rest, and goes on waiting.
# PostgreSQL cannot take apart JSON with a NUL, and its `\s` is not Python's.
_SPACES = r"\t-\r\u001c- \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_IS_WELL_FORMED = rf"""(
    select json_typeof(sent->'message') = 'string' and sent->>'message' ~ '[^{_SPACES}]'
        and coalesce(json_typeof(sent->'timezone'), 'null') in ('string', 'null')
    from (select replace(payload::text, '\u0000', '\u0001')::json->'payload') as m (sent)
)"""

_BY_USER = f"""(
    select case name when 'user_message' then 'superseded' else 'cancelled' end from events
    where run_id = a.chat_id and seq > a.heard_up_to and {_IS_SENT}
        and (a.expires_at is null or at < a.expires_at)
        and case name
            when 'user_message' then {_IS_WELL_FORMED} else name in ('stop', 'end_chat') end
    order by seq limit 1
)"""

# A sub-agent obeys a `stop` that is sent to its own run, and passes it down.
_BY_STOPPED_SUB_AGENT = f"""({_UPWARDS.format("l.workflow_name = '_sub_agent'")}
    select 'cancelled' from lineage l where workflow_name = '_sub_agent'
        and exists (select from events where run_id = l.id and name = 'stop' and {_IS_SENT})
    limit 1
)"""

WITHDRAWN_AS = f"""coalesce(
    {_BY_USER},
    {_BY_STOPPED_SUB_AGENT},
    case when {CANCELLED_RUN} is not null then 'cancelled' end
)"""
"""The verdict, or null if the approval stands."""
