sources:
  - name: snapshot
    schema: main
    tables:
      - name: snapshot_rows
        description: One row for each row of a source file, readable or not. Ids and places only, no text.
        config:
          meta:
            dagster:
              asset_key: [dream_snapshot]
  - name: curation
    schema: main
    tables:
      - name: excluded_rows
        description: The rows that curation set aside, each with its cause and reason.
        config:
          meta:
            dagster:
              asset_key: [curation]
  - name: ancestry
    schema: main
    tables:
      - name: learned_ids
        description: The ids of the rows and of the prompts that the parent's weights saw.
        config:
          meta:
            dagster:
              asset_key: [parent]
      - name: tombstoned_rows
        description: The rows that may never be used again.
        config:
          meta:
            dagster:
              asset_key: [tombstones]
