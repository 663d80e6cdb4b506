with learned as (
    select count(*) as ids from {{ source('ancestry', 'learned_ids') }}
),

offered as (
    select
        distinct_rows.*,
        case
            when starts_with(prompts.split, 'golden') and not distinct_rows.is_golden then 'golden prompt'
            else prompts.split
        end as split,
        prompts.agent as prompt_agent,
        prompts.first_seen as prompt_first_seen,
        row_id in (select id from {{ source('ancestry', 'learned_ids') }}) as is_learned
    from {{ ref('int_distinct_rows') }} as distinct_rows
    inner join {{ ref('int_prompt_groups') }} as prompts using (prompt_id)
    where row_id not in (select row_id from {{ source('ancestry', 'tombstoned_rows') }})
        and row_id not in (select row_id from {{ source('curation', 'excluded_rows') }})
),

seeded as (
    -- Each generation of a line replays other rows.
    select offered.*, concat({{ var('seed') }}, case when is_learned then learned.ids end) as seed
    from offered
    cross join learned
),

queued as (
    select
        *,
        -- Prompts of one dream differ only near their end. Drawn together, they share a prefix tree.
        dense_rank() over (
            partition by split, is_learned, prompt_agent
            order by md5(concat(seed, prompt_agent, prompt_first_seen)), md5(concat(seed, prompt_id))
        ) as turn
    from seeded
)

select
    row_id,
    prompt_id,
    split,
    agent,
    first_seen,
    is_learned,
    is_carried,
    row_number() over (partition by split, is_learned order by turn, md5(concat(seed, prompt_agent)), row_id) as draw
from queued
