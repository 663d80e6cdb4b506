with capped as (
    select
        *,
        -- A carried row has no later chance, so no cap holds it back.
        split = 'train' and not is_learned and is_carried is not true as is_new,
        is_new and {{ var('max_rows_per_agent') }} > 0
            and row_number() over (partition by is_new, agent order by draw) > {{ var('max_rows_per_agent') }}
            as is_capped
    from {{ ref('int_queued_rows') }}
),

redrawn as (
    -- A capped row gives its place in the queue to another agent's.
    select *, row_number() over (partition by split, is_learned, is_new, is_capped order by draw) as place
    from capped
),

quota as (
    select
        least(count(*), nullif({{ var('max_samples') }}, 0)) as new_rows,
        least(ceil(new_rows * {{ var('replay_ratio') }}), {{ var('max_replay_rows') }}) as replayed_rows
    from capped
    where is_new and not is_capped
)

select
    row_id,
    prompt_id,
    case
        when is_capped then 'capped'
        when is_new and place > new_rows then 'unsampled'
        when split = 'train' and is_learned and place > replayed_rows then 'inherited'
        else split
    end as split,
    agent,
    first_seen,
    is_learned
from redrawn
cross join quota
