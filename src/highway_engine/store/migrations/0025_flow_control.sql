-- The recent starts that count against each rate limit, numbered in order. Under a limit of N in a
-- period, a start must be a whole period after the one N before it. That is exact for every window,
-- and reads two rows whatever N is. A bucket is a hash of what is limited, so it holds nobody's text.
create table rate_starts (
    bucket uuid not null,
    number bigint not null,
    at timestamptz not null,
    expires_at timestamptz not null,
    reserved_for uuid, -- a run that may start and has not yet. Its period begins once it has
    primary key (bucket, number)
);
create index rate_starts_expiring on rate_starts (expires_at) where reserved_for is null;
create index rate_starts_reserved on rate_starts (reserved_for) where reserved_for is not null;

-- The earliest time of the next start, if `ahead` others are to start first. It is `as_of` if there
-- is room. The caller holds a lock of its own on the bucket, from this until `rate_take` commits.
create function rate_opens_at(
    of_bucket uuid, allowed int, per interval, ahead int, as_of timestamptz
) returns timestamptz stable language plpgsql as $$ begin
    return case when ahead >= allowed then as_of + per else greatest(as_of, (
        select case when reserved_for is null then at else as_of end + per from rate_starts
        where bucket = of_bucket and number = 1 + ahead - allowed + (
            select number from rate_starts where bucket = of_bucket order by number desc limit 1
        )
    )) end;
end $$;

create function rate_take(of_bucket uuid, per interval, as_of timestamptz, for_run uuid default null)
returns void volatile language plpgsql as $$ begin
    insert into rate_starts values (of_bucket, 1 + coalesce((
        select number from rate_starts where bucket = of_bucket order by number desc limit 1
    ), 0), as_of, as_of + per, for_run);
end $$;
