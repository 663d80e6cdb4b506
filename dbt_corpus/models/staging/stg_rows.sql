select
    position,
    file,
    line,
    agent,
    starts_with(file, 'eval.golden/') as is_golden,
    -- A golden file belongs to no cycle, whatever its name.
    case when not is_golden then cast(coalesce(time, snapshot_rows.written_at) as timestamp) end as written_at,
    row_id,
    -- The calls of a session share the prompt of its first, so that a conversation stays on one side of the split.
    case
        when session is null or row_id is null or is_golden then prompt_id
        else first_value(prompt_id ignore nulls) over (partition by session order by time, position)
    end as prompt_id,
    reason,
    cause,
    coalesce(was_trained, false) as is_carried
from {{ source('snapshot', 'snapshot_rows') }}
