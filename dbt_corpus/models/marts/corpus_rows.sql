with quota as (
    select
        least(count(*), nullif({{ var('max_samples') }}, 0)) as new_rows,
        least(ceil(new_rows * {{ var('replay_ratio') }}), {{ var('max_replay_rows') }}) as replayed_rows
    from {{ ref('int_queued_rows') }}
    where split = 'train' and not is_learned
)

select
    row_id,
    prompt_id,
    case
        when split = 'train' and is_learned and draw > replayed_rows then 'inherited'
        when split = 'train' and not is_learned and draw > new_rows then 'unsampled'
        else split
    end as split,
    agent,
    first_seen,
    is_learned
from {{ ref('int_queued_rows') }}
cross join quota
