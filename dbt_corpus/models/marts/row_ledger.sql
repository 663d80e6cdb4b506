with fates as (
    select
        read_rows.*,
        excluded.reason as objection,
        case
            when read_rows.row_id is null then coalesce(read_rows.cause, 'unreadable')
            when read_rows.position != distinct_rows.first_position then 'duplicate'
            when row_id in (select row_id from {{ source('ancestry', 'tombstoned_rows') }}) then 'tombstoned'
            else coalesce(excluded.cause, corpus_rows.split)
        end as fate
    from {{ ref('stg_rows') }} as read_rows
    left join {{ ref('int_distinct_rows') }} as distinct_rows using (row_id)
    left join {{ ref('corpus_rows') }} as corpus_rows using (row_id)
    left join {{ source('curation', 'excluded_rows') }} as excluded using (row_id)
)

select
    position,
    file,
    line,
    row_id,
    fate,
    case fate
        when 'duplicate' then 'the same conversation was written earlier'
        when 'holdout' then 'its prompt is in the permanent hold-out'
        when 'newest' then 'its prompt first appeared in the newest cycle'
        when 'golden' then 'it is in eval.golden'
        when 'golden prompt' then 'eval.golden has its prompt, so it is not trained on'
        when 'golden but learned' then 'it is in eval.golden, and is not scored: the parent has trained on its prompt'
        when 'validation' then 'its prompt is in the validation split'
        when 'unsampled' then 'not drawn within data.max_samples'
        when 'capped' then 'its agent is over data.max_rows_per_agent'
        when 'inherited' then 'the parent has learned it, and it was not drawn for replay'
        when 'tombstoned' then 'it was forgotten with audit forget'
        else coalesce(reason, objection)
    end as reason
from fates
