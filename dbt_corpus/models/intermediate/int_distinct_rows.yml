models:
  - name: int_distinct_rows
    description: Each conversation once, with the agent and date of its first appearance.
    columns:
      - name: row_id
        data_tests:
          - unique:
              name: duplicates_are_removed

unit_tests:
  - name: a_row_is_dated_by_its_first_appearance
    model: int_distinct_rows
    given:
      - input: ref('stg_rows')
        rows:
          - { position: 1, row_id: a, agent: late, written_at: "2026-05-02 08:00:00" }
          - { position: 2, row_id: a, agent: early, written_at: "2026-05-01 08:00:00" }
          - { position: 3, row_id: a, agent: undated }
          - { position: 4, reason: torn }
    expect:
      rows:
        - { row_id: a, agent: early, first_seen: "2026-05-01 08:00:00", first_position: 2 }
