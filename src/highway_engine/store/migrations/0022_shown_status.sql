create function has_pending_approval(of_run uuid) returns boolean stable
return exists (select from approvals where run_id = of_run and status = 'pending');

-- Highway's clients look for an approval only while a definition's run is `sleeping`, even if
-- another branch is at work. The stored status stays `running`, as it decides what counts as a crash.
create function shown_status(of_run uuid, status text, definition_id uuid) returns text stable
return case
    when status = 'running' and definition_id is not null and has_pending_approval(of_run)
    then 'sleeping' else status
end;
