-- An outbound webhook has `event_types`. An inbound one starts `workflow_name`, or sends
-- `signal_name` to a run.
create table webhooks (
    tenant_id text not null references tenants,
    name text not null,
    id uuid not null unique default gen_random_uuid(),
    ciphertext bytea not null, -- the signing secrets, and the URL, which may be a secret too
    origin text,
    event_types text[],
    workflow_name text,
    signal_name text,
    run_id_field text,
    is_active boolean not null,
    created_at timestamptz not null default now(),
    primary key (tenant_id, name)
);
create index webhooks_outbound on webhooks (tenant_id) where event_types is not null;

-- A delivery points at an event, and holds none of its text.
create table deliveries (
    id uuid primary key default gen_random_uuid(),
    webhook_id uuid not null, -- no foreign key: deleting a webhook must never fail a run's commit
    run_id uuid not null references runs on delete cascade,
    seq bigint not null,
    status text not null default 'pending',
    attempts int not null default 0,
    due_at timestamptz default now(), -- of the next attempt; during one, the end of its lease
    last_error text,
    created_at timestamptz not null default now()
);
create index deliveries_due on deliveries (webhook_id, due_at) where due_at is not null;
create index deliveries_listed on deliveries (webhook_id, created_at);
create index deliveries_of_run on deliveries (run_id);

-- Deliveries are queued in the commit that writes their events, so no crash can come between.
-- The first outbound webhook makes this a trigger on `events`. Until then commits pay nothing.
create function queue_deliveries() returns trigger language plpgsql as $$
begin
    if exists (select from webhooks where event_types is not null) then
        insert into deliveries (webhook_id, run_id, seq)
        select w.id, e.run_id, e.seq
        from written e, lateral (select * from runs where id = e.run_id limit 1) r, webhooks w
        where w.tenant_id = r.tenant_id and e.type = any(w.event_types)
            and r.workflow_name = coalesce(w.workflow_name, r.workflow_name)
            -- Only a fork is created at the time of its transaction. What it copies is not news.
            and (r.created_at <> now() or e.type = 'workflow_forked');
    end if;
    return null;
end $$;
