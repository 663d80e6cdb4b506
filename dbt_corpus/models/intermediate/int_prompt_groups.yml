models:
  - name: int_prompt_groups
    description: >
      Gives each prompt one split: golden (the user's test rows), holdout (permanent, by hash), newest (some of those
      first seen in the newest cycle), validation (by hash, for a search) or train. A prompt that the parent trained on, or a carried row's, is never held out.
    columns:
      - name: prompt_id
        data_tests:
          - unique:
              name: each_prompt_has_one_split

unit_tests:
  - name: hash_and_newest_cycle_decide_the_split
    model: int_prompt_groups
    given:
      - input: source('ancestry', 'learned_ids')
        rows: []
      - input: ref('int_distinct_rows')
        rows:
          - { prompt_id: "a00003e7", agent: x, first_seen: "2026-05-01 00:00:00" }
          - { prompt_id: "000003e7", agent: x, first_seen: "2026-05-02 00:00:00" }
          - { prompt_id: "000003e8", agent: x, first_seen: "2026-05-01 00:00:00" }
          - { prompt_id: "000003e8", agent: x, first_seen: "2026-05-02 00:00:00" }
          - { prompt_id: "000003e9", agent: x, first_seen: "2026-05-02 00:00:00" }
          - { prompt_id: "000003ea", agent: x }
      - input: ref('int_cycles')
        rows:
          - { written_at: "2026-05-01 00:00:00", cycle: 1 }
          - { written_at: "2026-05-02 00:00:00", cycle: 2 }
    expect:
      rows:
        - { prompt_id: "a00003e7", split: train }
        - { prompt_id: "000003e7", split: holdout }
        - { prompt_id: "000003e8", split: train }
        - { prompt_id: "000003e9", split: newest }
        - { prompt_id: "000003ea", split: train }

  - name: a_single_cycle_is_not_held_out
    model: int_prompt_groups
    given:
      - input: source('ancestry', 'learned_ids')
        rows: []
      - input: ref('int_distinct_rows')
        rows:
          - { prompt_id: "000003e9", agent: x, first_seen: "2026-05-02 00:00:00" }
      - input: ref('int_cycles')
        rows:
          - { written_at: "2026-05-02 00:00:00", cycle: 1 }
    expect:
      rows:
        - { prompt_id: "000003e9", split: train }

  - name: a_prompt_that_the_parent_saw_is_not_held_out
    model: int_prompt_groups
    given:
      - input: source('ancestry', 'learned_ids')
        rows:
          - { id: "000003e7" }
      - input: ref('int_distinct_rows')
        rows:
          - { prompt_id: "000003e7", agent: x }
      - input: ref('int_cycles')
        rows: []
    expect:
      rows:
        - { prompt_id: "000003e7", split: train }

  - name: the_newest_cycle_is_held_out_a_dream_at_a_time
    model: int_prompt_groups
    overrides:
      vars: { newest_prompts: 2 }
    given:
      - input: source('ancestry', 'learned_ids')
        rows: []
      - input: ref('int_distinct_rows')
        rows:
          - { prompt_id: "000003e9", agent: x, first_seen: "2026-05-02 00:00:00" }
          - { prompt_id: "000003ea", agent: y, first_seen: "2026-05-02 00:00:00" }
          - { prompt_id: "000003eb", agent: x, first_seen: "2026-05-02 00:00:00" }
          - { prompt_id: "000003ec", agent: y, first_seen: "2026-05-02 00:00:00" }
      - input: ref('int_cycles')
        rows:
          - { written_at: "2026-05-02 00:00:00", cycle: 2 }
    expect:
      rows:
        - { agent: y, split: newest }
        - { agent: y, split: newest }
        - { agent: x, split: train }
        - { agent: x, split: train }

  - name: a_golden_prompt_is_never_trained_and_not_scored_once_learned
    model: int_prompt_groups
    given:
      - input: source('ancestry', 'learned_ids')
        rows:
          - { id: "000003ea" }
      - input: ref('int_distinct_rows')
        rows:
          - { prompt_id: "000003e9", agent: x, is_golden: true }
          - { prompt_id: "000003e9", agent: x, is_golden: false, is_carried: true }
          - { prompt_id: "000003ea", agent: x, is_golden: true }
      - input: ref('int_cycles')
        rows: []
    expect:
      rows:
        - { prompt_id: "000003e9", split: golden }
        - { prompt_id: "000003ea", split: golden but learned }
