models:
  - name: corpus_rows
    description: >
      Each usable row with its split. New rows beyond data.max_rows_per_agent are capped, those beyond
      data.max_samples are unsampled, and the parent's rows beyond the replay are inherited.
    data_tests:
      - one_value_per:
          name: no_prompt_is_on_both_sides
          arguments:
            key: prompt_id
            value: split in ('holdout', 'newest') or starts_with(split, 'golden')
    columns:
      - name: row_id
        data_tests:
          - unique:
              name: row_ids_are_unique

unit_tests:
  - name: new_rows_are_capped_and_the_replay_follows_them
    model: corpus_rows
    overrides:
      vars: { max_samples: 2, replay_ratio: 0.5 }
    given:
      - input: ref('int_queued_rows')
        rows:
          - { row_id: c1, split: train, is_learned: false, is_carried: true, draw: 0 }
          - { row_id: c2, split: train, is_learned: false, is_carried: true, draw: 4 }
          - { row_id: n1, split: train, is_learned: false, draw: 1 }
          - { row_id: n2, split: train, is_learned: false, draw: 2 }
          - { row_id: n3, split: train, is_learned: false, draw: 3 }
          - { row_id: o1, split: train, is_learned: true, draw: 1 }
          - { row_id: o2, split: train, is_learned: true, draw: 2 }
          - { row_id: h1, split: holdout, is_learned: false, draw: 3 }
    expect:
      rows:
        - { row_id: c1, split: train }
        - { row_id: c2, split: train }
        - { row_id: n1, split: train }
        - { row_id: n2, split: train }
        - { row_id: n3, split: unsampled }
        - { row_id: o1, split: train }
        - { row_id: o2, split: inherited }
        - { row_id: h1, split: holdout }

  - name: a_capped_agent_makes_room_for_the_others
    model: corpus_rows
    overrides:
      vars: { max_samples: 2, max_rows_per_agent: 1 }
    given:
      - input: ref('int_queued_rows')
        rows:
          - { row_id: l1, agent: loud, split: train, is_learned: false, draw: 1 }
          - { row_id: l2, agent: loud, split: train, is_learned: false, draw: 2 }
          - { row_id: q1, agent: quiet, split: train, is_learned: false, draw: 3 }
          - { row_id: t1, agent: third, split: train, is_learned: false, draw: 4 }
          - { row_id: h1, agent: loud, split: holdout, is_learned: false, draw: 1 }
          - { row_id: h2, agent: loud, split: holdout, is_learned: false, draw: 2 }
    expect:
      rows:
        - { row_id: l1, split: train }
        - { row_id: l2, split: capped }
        - { row_id: q1, split: train }
        - { row_id: t1, split: unsampled }
        - { row_id: h1, split: holdout }
        - { row_id: h2, split: holdout }
