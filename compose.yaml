# PostgreSQL, one server and two runners. The profile "temporal" adds Temporal's development server.
name: sayso

x-sayso: &sayso
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 5m30s # a running tool gets five minutes to finish
  volumes:
    - { type: bind, source: "${SAYSO_PROJECT:-.}", target: /project, read_only: true }
  env_file:
    - path: ${SAYSO_PROJECT:-.}/.env # for the keys of model providers
      required: false
  depends_on:
    postgres:
      condition: service_healthy
    temporal:
      condition: service_healthy
      required: false

x-settings: &settings
  SAYSO_DB: postgresql://sayso@postgres:5432/sayso
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
  SAYSO_ENGINE: ${SAYSO_ENGINE:-}

services:
  server:
    <<: *sayso
    command: [serve, --no-runner, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      SAYSO_TOKEN: ${SAYSO_TOKEN:?choose the owner's token, of at least 16 characters}
    ports:
      - 127.0.0.1:8000:8000

  runner:
    <<: *sayso
    command: [runner, --port, "8000"]
    environment: *settings
    deploy:
      replicas: 2

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets the database up listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sayso]
      interval: 2s
      retries: 30

  temporal:
    profiles: [temporal]
    image: temporalio/temporal
    restart: unless-stopped
    command: [server, start-dev, --ip, 0.0.0.0, --port, "7233", --ui-port, "8233"]
    ports:
      - 127.0.0.1:8233:8233
    healthcheck:
      test: [CMD, temporal, operator, cluster, health, --address, "127.0.0.1:7233"]
      interval: 2s
      retries: 30

volumes:
  ledger:
