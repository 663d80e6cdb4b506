models:
  - name: int_cycles
    description: Numbers the dream cycles. One cycle's files span minutes; a longer silence starts the next.

unit_tests:
  - name: a_silence_starts_a_cycle
    model: int_cycles
    given:
      - input: ref('stg_rows')
        rows:
          - { row_id: a, written_at: "2026-05-01 23:57:00" }
          - { row_id: b, written_at: "2026-05-02 00:03:00" }
          - { row_id: c, written_at: "2026-05-02 08:00:00" }
          - { row_id: d }
    expect:
      rows:
        - { written_at: "2026-05-01 23:57:00", cycle: 1 }
        - { written_at: "2026-05-02 00:03:00", cycle: 1 }
        - { written_at: "2026-05-02 08:00:00", cycle: 2 }
