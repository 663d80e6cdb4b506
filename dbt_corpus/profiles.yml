dbt_corpus:
  target: generation
  outputs:
    generation:
      type: duckdb
      path: "{{ var('database', ':memory:') }}"
      threads: 1
      config_options:
        autoinstall_known_extensions: false
        autoload_known_extensions: false
