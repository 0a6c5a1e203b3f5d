# Dagster on PostgreSQL, two Celery workers, and tables in your S3-compatible store. See docs/operating.md.
name: behaviour

x-behaviour: &behaviour
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  # Object-store keys, and the secrets that behaviour.yaml names.
  env_file: .env
  environment:
    DATABASE_URL: postgresql://behaviour:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/behaviour
    REDIS_URL: redis://redis/0
    BEHAVIOUR_CONFIG: /settings/behaviour.yaml
  volumes: ["./behaviour.yaml:/settings/behaviour.yaml:ro"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: behaviour
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, behaviour]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped

  webserver:
    <<: *behaviour
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace workspace.yaml
    # The Dagster UI has no login, so it is published to this machine alone.
    ports: ["127.0.0.1:3000:3000"]

  daemon:
    <<: *behaviour
    command: dagster-daemon run --workspace workspace.yaml

  worker:
    <<: *behaviour
    command: celery --app dagster_celery.app worker --queues dagster
    deploy: {replicas: 2}

volumes:
  postgres:
