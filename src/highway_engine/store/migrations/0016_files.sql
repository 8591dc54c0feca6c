create table files (
    id uuid primary key default gen_random_uuid(),
    tenant_id text not null,
    -- Whose it is: a user's, the run's whose token uploaded it, or with neither the tenant's.
    user_id text,
    run_id uuid,
    media_type text not null,
    name text not null,
    size bigint not null,
    charset text,
    digest bytea not null, -- of the owner, the type, the name and the content
    storage text not null, -- 'postgres' or 's3'
    state text not null default 'uploading', -- then 'ready', and last 'deleting'
    expires_at timestamptz -- when to delete it, unless some run has it by then
);
create unique index files_stored_once on files (tenant_id, digest) where state = 'ready';
create index files_of_user on files (tenant_id, user_id) where user_id is not null;
create index files_of_run_token on files (run_id) where run_id is not null;
create index files_expiring on files (expires_at) where expires_at is not null;

create table file_chunks (
    file_id uuid not null references files on delete cascade,
    number int not null,
    data bytea not null,
    primary key (file_id, number)
);
alter table file_chunks alter data set storage external; -- images and PDFs do not compress

-- The files that a root run and its descendants may read.
create table run_files (
    run_id uuid not null references runs on delete cascade,
    file_id uuid not null references files on delete cascade,
    primary key (run_id, file_id)
);
create index run_files_of_file on run_files (file_id);

-- However a run is deleted, its files come up for deletion too.
create function expire_file() returns trigger language plpgsql as $$
begin
    update files set expires_at = now() where id = old.file_id and expires_at is null;
    return null;
end $$;
create trigger expire_file after delete on run_files for each row execute function expire_file();
