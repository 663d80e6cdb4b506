name: dbt_corpus
version: "1.0.0"
profile: dbt_corpus

flags:
  send_anonymous_usage_stats: false

# A run sets each of these from its recipe.
vars:
  holdout_buckets: 1000 # of 10,000
  validation_buckets: 0
  hold_newest_cycle: 1
  newest_prompts: 32 # 0 is all
  cycle_gap_minutes: 10
  max_samples: 0 # no cap
  max_rows_per_agent: 0 # no cap
  seed: 2048
  replay_ratio: 0.5
  max_replay_rows: 256

models:
  dbt_corpus:
    +materialized: table
