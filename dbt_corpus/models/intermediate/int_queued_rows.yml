models:
  - name: int_queued_rows
    description: >
      The rows that may be used, in the order in which they are drawn: the agents take turns to add a prompt group.
      Rows that the parent has learned queue apart.

unit_tests:
  - name: agents_take_turns_and_tombstoned_and_excluded_rows_are_left_out
    model: int_queued_rows
    given:
      - input: source('ancestry', 'learned_ids')
        rows:
          - { id: r6 }
      - input: source('ancestry', 'tombstoned_rows')
        rows:
          - { row_id: r5 }
      - input: source('curation', 'excluded_rows')
        rows:
          - { row_id: r7 }
      - input: ref('int_prompt_groups')
        rows:
          - { prompt_id: p1, agent: loud, split: train }
          - { prompt_id: p2, agent: loud, split: train }
          - { prompt_id: p3, agent: loud, split: train }
          - { prompt_id: p4, agent: quiet, split: train }
      - input: ref('int_distinct_rows')
        rows:
          - { row_id: r1, prompt_id: p1, agent: loud }
          - { row_id: r2, prompt_id: p2, agent: loud }
          - { row_id: r3, prompt_id: p3, agent: loud }
          - { row_id: r4, prompt_id: p4, agent: quiet }
          - { row_id: r5, prompt_id: p4, agent: quiet }
          - { row_id: r6, prompt_id: p4, agent: quiet }
          - { row_id: r7, prompt_id: p4, agent: quiet }
    expect:
      rows:
        - { agent: loud, is_learned: false, draw: 2 }
        - { agent: quiet, is_learned: false, draw: 1 }
        - { agent: loud, is_learned: false, draw: 3 }
        - { agent: loud, is_learned: false, draw: 4 }
        - { agent: quiet, is_learned: true, draw: 1 }
