telemetry:
  enabled: false
nux:
  enabled: false
storage:
  postgres:
    postgres_db:
      scheme: postgresql+psycopg2 # The driver that Dagster installs is no longer SQLAlchemy's default.
      username: dagster
      db_name: dagster
      password: {env: DAGSTER_PG_PASSWORD}
      hostname: {env: DAGSTER_PG_HOST}
      port: {env: DAGSTER_PG_PORT}
# Generations wait their turn. Raise the limit to use more nodes at once.
concurrency:
  runs:
    tag_concurrency_limits:
      - key: dagster/partition
        limit: 1
