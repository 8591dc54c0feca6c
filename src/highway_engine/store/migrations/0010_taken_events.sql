-- An event that a run has taken goes to no run that begins later, even once the taker is deleted.
alter table shared_events
    add taken_at timestamptz, -- null while it is free. With `taken_by`: when that run was created
    add taken_by uuid;

-- What stored runs have taken is in the results of their steps.
update shared_events set taken_at = emitted_at where id in (
    select substring(payload::text from '"output":\{"id":(\d{1,18}),"payload":')::bigint from events
    where type = 'step_completed' and name like '%.listen:%' and exists (select from shared_events)
);
create index shared_events_free on shared_events (tenant_id, name, id) where taken_at is null;
create index shared_events_taken on shared_events (taken_by, name, id) where taken_by is not null;

-- A retry goes on where its original stopped, so the events since that one began are its own.
alter table runs add began_at timestamptz;
