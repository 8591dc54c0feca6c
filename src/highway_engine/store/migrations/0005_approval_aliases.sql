-- The key that a definition's task gave its request. Several requests may have the same one.
alter table approvals add column alias text;
create index approvals_by_alias on approvals (tenant_id, alias) where alias is not null;
