with prompts as (
    select
        prompt_id,
        first(agent order by first_seen nulls last, agent) as agent,
        min(first_seen) as first_seen,
        bool_or(is_carried) as is_carried
    from {{ ref('int_distinct_rows') }}
    group by prompt_id
),

newest as (
    select max(cycle) as cycle from {{ ref('int_cycles') }}
)

select
    prompts.prompt_id,
    prompts.agent,
    prompts.first_seen,
    case
        when prompts.is_carried or prompts.prompt_id in (select id from {{ source('ancestry', 'learned_ids') }})
            then 'train'
        -- The id alone decides, so no seed and no later dream moves a prompt out of this hold-out.
        when cast('0x' || prompts.prompt_id[-8:] as bigint) % 10000 < {{ var('holdout_buckets') }}
            then 'holdout'
        when {{ var('hold_newest_cycle') }} = 1 and cycles.cycle = newest.cycle and newest.cycle > 1
            then 'newest'
        -- From the other end, so that it never meets the hold-out.
        when 9999 - cast('0x' || prompts.prompt_id[-8:] as bigint) % 10000 < {{ var('validation_buckets') }}
            then 'validation'
        else 'train'
    end as split
from prompts
left join {{ ref('int_cycles') }} as cycles on prompts.first_seen = cycles.written_at
cross join newest
