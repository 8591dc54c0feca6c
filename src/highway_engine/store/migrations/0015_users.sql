-- A user is one of a tenant's own customers. The engine has no table of them: it knows a user only
-- by the id that the tenant gives with a run or a token.
alter table runs add column user_id text, add column context json;
create index runs_of_user on runs (tenant_id, user_id, created_at, id) where user_id is not null;

alter table tokens
    add column roles text[] not null default '{}',
    add column user_id text, -- set on a token that is good for one user's runs
    add column workflows text[] not null default '{}', -- those that a user's token may start
    add column context json; -- given to the runs that it starts
create index tokens_of_user on tokens (tenant_id, user_id, expires_at) where user_id is not null;

alter table schedules add column user_id text, add column context json;
