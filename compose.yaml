# The full stack. `docker compose up --build`, then open http://127.0.0.1:7823.
name: highway

x-engine: &engine
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # a worker drains for up to 25 s
  depends_on:
    postgres: { condition: service_healthy }
  extra_hosts: ["host.docker.internal:host-gateway"]
  environment:
    HWE_DATABASE_URL: postgresql://postgres@/postgres?host=/var/run/postgresql
    HWE_MODEL: ${HWE_MODEL:-local/HuggingFaceTB/SmolLM3-3B}
    HWE_ALLOW_HOSTS:
    OLLAMA_HOST:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    ANTHROPIC_API_KEY:
  volumes:
    - socket:/var/run/postgresql
    - data:/data

x-ready: &ready
  test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
  interval: 10s
  timeout: 5s
  start_period: 30s

services:
  # It has no network, and so no password: only containers that mount its socket can reach it.
  postgres:
    image: postgres:18
    network_mode: none
    restart: unless-stopped
    shm_size: 256mb
    command: [postgres, -c, max_connections=200, -c, shared_buffers=256MB, -c, max_wal_size=2GB]
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - socket:/var/run/postgresql
      - database:/var/lib/postgresql
    healthcheck:
      # Over loopback, since the image's first, temporary server answers on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60

  api:
    <<: *engine
    command: [hwe, serve, --no-worker, --host, 0.0.0.0, --monitor, "9464"]
    healthcheck: *ready
    ports: ["127.0.0.1:7822:7822"]

  worker:
    <<: *engine
    command: [hwe, worker, --monitor, "9464"]
    healthcheck: *ready

  # Makes the chat app's token, once.
  token:
    <<: *engine
    restart: "no"
    command:
      - sh
      - -c
      - >-
        test -s /token/app ||
        hwe rbac generate-token --tenant-id demo --email demo@localhost --expiry-days 365
        > /token/app
    volumes:
      - socket:/var/run/postgresql
      - token:/token

  app:
    build: usecases/web/agentic-bot
    init: true
    restart: unless-stopped
    depends_on:
      api: { condition: service_healthy }
      token: { condition: service_completed_successfully }
    command: [sh, -c, "API_TOKEN=$$(cat /token/app) exec agentic-bot --host 0.0.0.0"]
    environment:
      API_URL: http://api:7822/api/v1
    volumes: ["token:/token:ro"]
    ports: ["127.0.0.1:7823:7823"]

volumes:
  socket:
  database:
  data: # the key to tenants' secrets, and the built-in model
  token:
