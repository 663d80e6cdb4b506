with prompts as (
    select
        prompt_id,
        first(agent order by first_seen nulls last, agent) as agent,
        min(first_seen) as first_seen,
        bool_or(is_carried) as is_carried,
        bool_or(is_golden) as is_golden,
        prompt_id in (select id from {{ source('ancestry', 'learned_ids') }}) as is_learned
    from {{ ref('int_distinct_rows') }}
    group by prompt_id
),

newest as (
    select max(cycle) as cycle from {{ ref('int_cycles') }}
),

claimed as (
    select
        prompts.prompt_id,
        prompts.agent,
        prompts.first_seen,
        cast('0x' || prompts.prompt_id[-8:] as bigint) % 10000 as bucket,
        case
            when prompts.is_golden and prompts.is_learned then 'golden but learned'
            when prompts.is_golden then 'golden'
            when prompts.is_carried or prompts.is_learned then 'train'
            -- The id alone decides, so no seed and no later dream moves a prompt out of this hold-out.
            when bucket < {{ var('holdout_buckets') }} then 'holdout'
            when {{ var('hold_newest_cycle') }} = 1 and cycles.cycle = newest.cycle and newest.cycle > 1 then 'newest'
        end as claim
    from prompts
    left join {{ ref('int_cycles') }} as cycles on prompts.first_seen = cycles.written_at
    cross join newest
),

ranked as (
    -- A dream at a time, so that the gate still judges dreams of which the model has seen nothing.
    select
        *,
        row_number() over (partition by claim order by md5(concat(agent, first_seen)), prompt_id) as place
    from claimed
)

select
    prompt_id,
    agent,
    first_seen,
    case
        when claim != 'newest' then claim
        when claim = 'newest' and ({{ var('newest_prompts') }} = 0 or place <= {{ var('newest_prompts') }}) then claim
        -- From the other end, so that it never meets the hold-out.
        when 9999 - bucket < {{ var('validation_buckets') }} then 'validation'
        else 'train'
    end as split
from ranked
