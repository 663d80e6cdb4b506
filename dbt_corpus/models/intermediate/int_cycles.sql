with times as (
    select distinct written_at
    from {{ ref('stg_rows') }}
    where written_at is not null and row_id is not null
),

gaps as (
    select
        written_at,
        date_diff('second', lag(written_at) over (order by written_at), written_at) as seconds
    from times
)

select
    written_at,
    count(*) filter (seconds is null or seconds > 60 * {{ var('cycle_gap_minutes') }})
        over (order by written_at) as cycle
from gaps
