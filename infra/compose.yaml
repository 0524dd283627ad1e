# PostgreSQL, NATS, two servers that stand by for each other, and a worker. In this folder:
#
#   tasktrail nats-config --principal local --principal worker --output nats.conf --credentials .env
#   (umask 077; p=$(openssl rand -hex 16); printf '%s\n' POSTGRES_PASSWORD=$p PGPASSWORD=$p > postgres.env)
#   docker compose up --build --detach
#
# Then, as the admin:
#
#   . ./.env && export TASKTRAIL_NATS="nats://$LOGIN_LOCAL@127.0.0.1:4222"
#   tasktrail job spawn report --input '{"topic": "otters"}'

name: tasktrail

x-tasktrail: &tasktrail
  build:
    context: ..
    dockerfile: infra/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *tasktrail
  command:
    - serve
    - --metrics=0.0.0.0:9464
    - --log-format=json
    - --signing-key=/keys/signing.key
    - --heads=/heads/heads.jsonl
  env_file: postgres.env
  environment:
    TASKTRAIL_DB: postgresql://tasktrail@postgres/tasktrail
    TASKTRAIL_NATS: nats://${LOGIN_TASKTRAIL_SERVER:?run tasktrail nats-config}@nats:4222
  volumes:
    - keys:/keys:ro
    - heads:/heads
  depends_on:
    postgres: { condition: service_healthy }
    nats: { condition: service_healthy }
    keygen: { condition: service_completed_successfully }
  # Not /readyz, which only the writer passes: a standby is healthy too.
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:9464/healthz", timeout=3)
    interval: 5s
    timeout: 5s
    start_period: 60s
  restart: unless-stopped
  stop_grace_period: 30s

services:
  postgres:
    image: postgres:15-bookworm
    env_file: postgres.env
    environment:
      POSTGRES_USER: tasktrail
    volumes:
      - postgres:/var/lib/postgresql/data
    # Over TCP, since the server that sets up a new database listens only on its socket.
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tasktrail]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

  nats:
    image: nats:2.10-alpine
    command:
      - --config=/etc/nats/tasktrail.conf
      - --addr=0.0.0.0
      - --port=4222
      - --jetstream
      - --store_dir=/data
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - type: bind
        source: ./nats.conf
        target: /etc/nats/tasktrail.conf
        read_only: true
      - jetstream:/data
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "4222"]
      interval: 2s
      start_period: 30s
    restart: unless-stopped

  # Both servers sign with the one key, which is made on the first start.
  keygen:
    <<: *tasktrail
    entrypoint: [sh, -c]
    command: ["test -e /keys/signing.key || tasktrail audit keygen /keys/signing.key"]
    volumes:
      - keys:/keys
    network_mode: none

  server-a:
    <<: *server
    ports: ["127.0.0.1:9464:9464"]

  server-b:
    <<: *server
    ports: ["127.0.0.1:9465:9464"]

  # A live server may not be the writer yet, so this tries more than once.
  grant-worker:
    <<: *tasktrail
    entrypoint: [sh, -c]
    command:
      - |
        for attempt in $$(seq 20); do
          tasktrail access grant worker worker && exit 0
          sleep 1
        done
        exit 1
    environment:
      TASKTRAIL_NATS: nats://${LOGIN_LOCAL:?run tasktrail nats-config with --principal local}@nats:4222
    depends_on:
      server-a: { condition: service_healthy }
      server-b: { condition: service_healthy }

  # For your own handlers, mount or copy them under /app, and name their App here.
  worker:
    <<: *tasktrail
    command: [worker, "examples.quickstart:app"]
    environment:
      TASKTRAIL_NATS: nats://${LOGIN_WORKER:?run tasktrail nats-config with --principal worker}@nats:4222
    volumes:
      - ../examples:/app/examples:ro
    depends_on:
      grant-worker: { condition: service_completed_successfully }
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  postgres:
  jetstream:
  keys:
  heads:
