with queued as (
    select
        prompt_id,
        split,
        -- Prompts of one dream differ only near their end. Drawn together, they share a prefix tree.
        row_number() over (
            partition by split, agent
            order by md5(concat({{ var('seed') }}, agent, first_seen)), md5(concat({{ var('seed') }}, prompt_id))
        ) as turn,
        md5(concat({{ var('seed') }}, agent)) as seat
    from {{ ref('int_prompt_groups') }}
),

drawn as (
    select
        distinct_rows.*,
        queued.split,
        row_number() over (partition by split order by turn, seat, row_id) as draw
    from {{ ref('int_distinct_rows') }} as distinct_rows
    inner join queued using (prompt_id)
)

select
    row_id,
    prompt_id,
    case
        when split = 'train' and {{ var('max_samples') }} between 1 and draw - 1 then 'unsampled'
        else split
    end as split,
    agent,
    first_seen
from drawn
