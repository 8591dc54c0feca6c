-- Cost in money and cached tokens, usage by user, and limits on users.
-- Earlier calls have no price: which of their tokens were cached was not recorded.

alter table model_calls
    add cache_read_tokens bigint not null default 0,
    add cache_write_tokens bigint not null default 0,
    add cost_usd numeric; -- null if the model's price is not known

alter table daily_usage
    add cache_read_tokens bigint not null default 0,
    add cache_write_tokens bigint not null default 0,
    add priced_calls bigint not null default 0,
    add cost_usd numeric not null default 0;

-- Each user's share of `daily_usage`. Erasing a user leaves the tenant's total as it was.
create table user_usage (
    like daily_usage,
    user_id text not null,
    primary key (tenant_id, user_id, day, model)
);
create index user_usage_by_day on user_usage (tenant_id, day);

create table user_limits (
    tenant_id text not null references tenants,
    user_id text not null, -- empty in the row that applies where a user's own has a null
    daily_tokens bigint,
    daily_usd numeric,
    monthly_tokens bigint,
    monthly_usd numeric,
    messages_per_minute int,
    primary key (tenant_id, user_id)
);

-- When a user sent their latest messages, or started their latest runs.
create table user_rates (
    tenant_id text not null,
    user_id text not null,
    action text not null,
    times timestamptz[] not null,
    primary key (tenant_id, user_id, action)
);

-- The model calls of a run and its descendants.
create function run_model_calls(of_run uuid) returns setof model_calls stable begin atomic
    with recursive tree as (
        select id from runs where id = of_run and parent_id is not null
        union all select r.id from tree, lateral (select id from runs where parent_id = tree.id offset 0) r
    )
    select * from model_calls where root_id = of_run
    union all
    select c.* from tree, lateral (select * from model_calls where run_id = tree.id offset 0) c;
end;
