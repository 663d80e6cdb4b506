models:
  - name: row_ledger
    description: What became of every row that was read, with its file, line and reason.
    data_tests:
      - as_many_rows_as:
          name: every_row_read_is_in_the_ledger
          arguments:
            other: ref('stg_rows')
      - holds:
          name: untrained_rows_have_a_reason
          arguments:
            condition: (fate = 'train') = (reason is null)

unit_tests:
  - name: copies_and_unreadable_rows_keep_their_place
    model: row_ledger
    given:
      - input: source('ancestry', 'tombstoned_rows')
        rows:
          - { row_id: b }
      - input: source('curation', 'excluded_rows')
        rows:
          - { row_id: c, cause: secret, reason: holds a key }
      - input: ref('stg_rows')
        rows:
          - { position: 1, line: 1, row_id: a }
          - { position: 2, line: 2, row_id: a }
          - { position: 3, line: 3, reason: torn }
          - { position: 4, line: 4, row_id: b }
          - { position: 5, line: 5, row_id: c }
      - input: ref('int_distinct_rows')
        rows:
          - { row_id: a, first_position: 2 }
          - { row_id: b, first_position: 4 }
          - { row_id: c, first_position: 5 }
      - input: ref('corpus_rows')
        rows:
          - { row_id: a, split: train }
    expect:
      rows:
        - { line: 1, fate: duplicate, reason: the same conversation was written earlier }
        - { line: 2, fate: train, reason: null }
        - { line: 3, fate: unreadable, reason: torn }
        - { line: 4, fate: tombstoned, reason: it was forgotten with audit forget }
        - { line: 5, fate: secret, reason: holds a key }
