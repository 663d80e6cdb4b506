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
