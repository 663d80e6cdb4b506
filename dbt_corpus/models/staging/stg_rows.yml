models:
  - name: stg_rows
    description: Every row that was read, with its file, line, agent and its own time, or else that in its file's name.
    data_tests:
      - holds:
          name: each_row_has_an_id_or_a_reason
          arguments:
            condition: (row_id is null) != (reason is null)
