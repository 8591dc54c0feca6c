-- What a Python workflow is for and what it takes, as the process that last started has said.
alter table python_workflows add column description json;
