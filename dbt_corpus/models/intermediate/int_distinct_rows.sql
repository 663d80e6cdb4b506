select
    row_id,
    prompt_id,
    agent,
    is_carried,
    is_golden,
    written_at as first_seen,
    position as first_position
from {{ ref('stg_rows') }}
where row_id is not null
qualify row_number() over (partition by row_id order by is_golden desc nulls last, written_at nulls last, position) = 1
