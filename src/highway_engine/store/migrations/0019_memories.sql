create table memories (
    tenant_id text not null,
    user_id text not null,
    key text not null,
    value json not null,
    updated_at timestamptz not null default now(),
    primary key (tenant_id, user_id, key)
);
