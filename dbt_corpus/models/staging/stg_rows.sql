select
    position,
    file,
    line,
    agent,
    cast(written_at as timestamp) as written_at,
    row_id,
    prompt_id,
    reason,
    coalesce(was_trained, false) as is_carried
from {{ source('snapshot', 'snapshot_rows') }}
