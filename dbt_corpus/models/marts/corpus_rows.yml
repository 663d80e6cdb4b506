models:
  - name: corpus_rows
    description: >
      Each distinct row with its split. Under data.max_samples the agents take turns to add a prompt group;
      the training rows left over are unsampled.
    data_tests:
      - one_value_per:
          name: no_prompt_is_on_both_sides
          arguments:
            key: prompt_id
            value: split in ('holdout', 'newest')
    columns:
      - name: row_id
        data_tests:
          - unique:
              name: row_ids_are_unique

unit_tests:
  - name: max_samples_draws_from_every_agent
    model: corpus_rows
    overrides:
      vars: { max_samples: 2 }
    given:
      - input: ref('int_prompt_groups')
        rows:
          - { prompt_id: p1, agent: loud, split: train }
          - { prompt_id: p2, agent: loud, split: train }
          - { prompt_id: p3, agent: loud, split: train }
          - { prompt_id: p4, agent: quiet, split: train }
          - { prompt_id: p5, agent: quiet, split: holdout }
      - input: ref('int_distinct_rows')
        rows:
          - { row_id: r1, prompt_id: p1, agent: loud }
          - { row_id: r2, prompt_id: p2, agent: loud }
          - { row_id: r3, prompt_id: p3, agent: loud }
          - { row_id: r4, prompt_id: p4, agent: quiet }
          - { row_id: r5, prompt_id: p5, agent: quiet }
    expect:
      rows:
        - { agent: loud, split: train }
        - { agent: loud, split: unsampled }
        - { agent: loud, split: unsampled }
        - { agent: quiet, split: train }
        - { agent: quiet, split: holdout }
