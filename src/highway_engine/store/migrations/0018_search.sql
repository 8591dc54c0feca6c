-- Titles and the search index. Both are derived from the logs, by `store/search/indexer.py`.

create table unindexed_messages (
    run_id uuid not null references runs on delete cascade,
    seq bigint not null,
    is_rewind boolean not null default false, -- an edit, which takes messages away
    primary key (run_id, seq)
);

create function queue_message() returns trigger language plpgsql as $$
begin
    -- Tools' results and bare calls are half of all messages. The indexer would pass them over.
    if new.payload::text !~ '^\{"message_id":"\w*","role":("tool"|"assistant","content":"")' then
        insert into unindexed_messages values (new.run_id, new.seq, new.type = 'chat_rewound')
        on conflict do nothing;
    end if;
    return null;
end $$;

create trigger queue_message after insert on events
for each row when (new.type in ('message_completed', 'chat_rewound'))
execute function queue_message();

insert into unindexed_messages
select run_id, seq from events where type = 'message_completed' and run_id in (select id from runs);

create table conversations (
    run_id uuid primary key references runs on delete cascade,
    title text,
    last_message_at timestamptz not null,
    term_count bigint not null, -- so far, which decides the part that the next message goes in
    last_seq bigint not null default 0 -- of the latest event that is indexed
) with (fillfactor = 90);

-- An array, since a `tsvector` has a limit of size and positions that nothing here would use.
create table search_documents (
    run_id uuid not null references runs on delete cascade,
    part int not null,
    tenant_id text not null,
    user_id text,
    created_at timestamptz not null, -- the run's
    terms text[] collate "C" not null,
    primary key (run_id, part)
);

-- "refunds" finds "refunded". Unlike `english_stem`, this keeps stop words, which are words
-- of other languages too.
create text search dictionary search_stems (template = snowball, language = english);

create function search_stem(term text) returns text immutable
return (ts_lexize('search_stems', term))[1];

-- When the periods began that a time is in, from the shortest to the longest.
create function search_periods(at timestamptz) returns timestamptz[] immutable return array[
    date_bin('15 seconds', at, 'epoch'), date_bin('5 minutes', at, 'epoch'),
    date_bin('90 minutes', at, 'epoch'), date_bin('1 day', at, 'epoch'),
    date_bin('16 days', at, 'epoch')
];

create function search_owners(tenant_id text, user_id text) returns text[] immutable
return array[tenant_id, coalesce(tenant_id || E'\n' || user_id, tenant_id)];

-- GIN gives all matches at once, in no order. With the periods in it, a search for a common word
-- can ask for the latest few. Each search reads the whole pending list, so that is kept short.
-- The terms come last, since a scan skips ahead by a column only once those before it match.
create index search_documents_by_term on search_documents
using gin (search_owners(tenant_id, user_id), search_periods(created_at), terms)
with (gin_pending_list_limit = 512);

-- The runs that have all the terms. With a `level` of `search_periods`, only those that began in
-- the same period as `latest`, or in the one before.
-- Left to itself, the planner would scan the table for a common word.
create function search_matches(
    owners text[], wanted text[], latest timestamptz, level int
) returns table (run_id uuid, created_at timestamptz) stable language plpgsql
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    stems text[] collate "C" := array(select search_stem(term) from unnest(wanted) term);
    period timestamptz := (search_periods(latest))[level];
    periods timestamptz[] := array[period, (search_periods(period - interval '1 second'))[level]];
begin
    if level is null then
        return query select d.run_id, d.created_at from search_documents d
        where terms @> stems and search_owners(tenant_id, user_id) @> owners;
    else
        return query select d.run_id, d.created_at from search_documents d
        where terms @> stems and search_owners(tenant_id, user_id) @> owners
            and search_periods(d.created_at) && periods;
    end if;
end $$;
