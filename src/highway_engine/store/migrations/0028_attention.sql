-- What needs a person, and the list of conversations. All of it is derived from the logs.

-- The steps that ended as `outcome_unknown`, until somebody resolves them.
create table unknown_outcomes (
    run_id uuid not null references runs on delete cascade,
    step_id text not null,
    seq bigint not null,
    tenant_id text not null,
    root_id uuid not null,
    at timestamptz not null,
    primary key (run_id, seq)
);
create index unknown_outcomes_listed on unknown_outcomes (tenant_id, at);
create index unknown_outcomes_of_root on unknown_outcomes (root_id);

-- Those that still matter. A sub-agent ends and leaves its doubt to the chat that called it.
create view open_unknown_outcomes as
select u.*, r.workflow_name, r.ended_at is null as can_resolve
from unknown_outcomes u, lateral (select * from runs where id = u.run_id offset 0) r
where r.ended_at is null or (
    r.workflow_name = '_sub_agent' and (select ended_at is null from runs where id = r.parent_id)
);

-- Who has each chat that was ever taken over, as of the event `seq`.
create table chat_staff (
    run_id uuid primary key references runs on delete cascade,
    seq bigint not null,
    tenant_id text not null,
    staff text -- null while the agent has it
);
create index chat_staff_listed on chat_staff (tenant_id) where staff is not null;

-- PostgreSQL cannot take apart JSON that has a NUL.
create function readable(payload json) returns json immutable
return replace(payload::text, '\u0000', '\ufffd')::json;

-- A fork copies events in no set order, so neither of these two relies on one.
create function note_unknown_outcome(e events) returns void language plpgsql as $$ begin
    if strpos(e.payload::text, '"outcome_unknown"') > 0 and e.name is not null then
        insert into unknown_outcomes
        select id, e.name, e.seq, tenant_id, coalesce(root_id, id), e.at from runs
        where id = e.run_id
            and readable(e.payload)->'error'->>'code' = 'outcome_unknown'
            and readable(e.payload)->>'retry_at' is null
            and not exists (
                select from events where run_id = e.run_id and key = '$step_resolved:' || e.name
            )
        on conflict do nothing;
    end if;
end $$;

create function note_staff(e events) returns void language plpgsql as $$ begin
    insert into chat_staff as c
    select id, e.seq, tenant_id, readable(e.payload)->>'staff' from runs where id = e.run_id
    on conflict (run_id) do update set seq = excluded.seq, staff = excluded.staff
    where c.seq < excluded.seq;
end $$;

-- Every append pays for the condition of each trigger on `events`, so this one replaces
-- `queue_message` and does its work too.
create function index_event() returns trigger language plpgsql as $$ begin
    case new.type
    when 'message_completed', 'chat_rewound' then
        -- Tools' results and bare calls are half of all messages. The indexer would pass them over.
        if new.payload::text !~ '^\{"message_id":"\w*","role":("tool"|"assistant","content":"")' then
            insert into unindexed_messages values (new.run_id, new.seq, new.type = 'chat_rewound')
            on conflict do nothing;
        end if;
        if new.payload::text ~ '^\{"message_id":"\w*","role":"assistant"' then
            perform queue_reply(new);
        end if;
    when 'message_discarded' then
        perform queue_reply(new);
    when 'step_failed' then
        perform note_unknown_outcome(new);
    when 'step_resolved' then
        delete from unknown_outcomes
        where run_id = new.run_id and '$step_resolved:' || step_id = new.name;
    when 'chat_ended' then
        update chat_staff set seq = new.seq, staff = null where run_id = new.run_id and seq < new.seq;
    else
        perform note_staff(new);
    end case;
    return null;
end $$;

drop function queue_message cascade;
create trigger index_event after insert on events for each row when (new.type = any(
    '{message_completed,message_discarded,chat_rewound,step_failed,step_resolved,
    chat_taken_over,chat_given_back,chat_ended}'
)) execute function index_event();

select note_unknown_outcome(e) from runs r join events e on e.run_id = r.id
where r.ended_at is null and e.type = 'step_failed';
select note_staff(e) from runs r join events e on e.run_id = r.id
where r.ended_at is null and e.type in ('chat_taken_over', 'chat_given_back');

-- Only a run that fails is written to this.
create index runs_failed on runs (tenant_id, ended_at) where phase = 'failed';

alter table conversations
    add column tenant_id text,
    add column created_at timestamptz, -- the run's
    add column asked_at timestamptz, -- when its user first wrote
    add column answered_at timestamptz; -- when the first reply to that was complete
update conversations c set tenant_id = r.tenant_id, created_at = r.created_at
from runs r where r.id = c.run_id;
create index conversations_listed on conversations (tenant_id, created_at, run_id)
where title is not null;
