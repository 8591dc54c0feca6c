-- So that a rare workflow is as quick to list as a common one.
create index runs_listed_by_name on runs (tenant_id, workflow_name, phase, created_at, id);
