-- The tool call that an edit is checked as, so that this needs no worker. Kept while it is open.
alter table approvals add column tool_call json;
