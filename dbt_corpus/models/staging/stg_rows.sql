select
    position,
    file,
    line,
    agent,
    starts_with(file, 'eval.golden/') as is_golden,
    -- A golden file belongs to no cycle, whatever its name.
    case when not is_golden then cast(written_at as timestamp) end as written_at,
    row_id,
    prompt_id,
    reason,
    coalesce(was_trained, false) as is_carried
from {{ source('snapshot', 'snapshot_rows') }}
