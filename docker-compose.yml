# Perdure on PostgreSQL and Temporal, on one machine. See docs/operations/deployment.md.
name: perdure

x-perdure: &perdure
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes:
    - /var/lib/perdure # Caches, each container's own.
    - ./deploy/compose/perdure.yaml:/var/lib/perdure/perdure.yaml:ro
  env_file:
    - {path: deploy/compose/keys.env, required: false} # What perdure.yaml and agents name as ${NAME}.
  environment: &environment
    PERDURE_DATABASE_URL: postgresql://perdure@postgres:5432/perdure
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Put a password in .env}
    PERDURE_TEMPORAL_ADDRESS: temporal:7233
    PERDURE_EDGAR_CONTACT: ${PERDURE_EDGAR_CONTACT:-}
    # A model call may take 300 s, and one that is cut off is paid for twice.
    PERDURE_DRAIN_SECONDS: "310"

x-service: &service
  <<: *perdure
  restart: unless-stopped
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz', timeout=4)"]
    interval: 10s
    timeout: 5s
    retries: 3
    start_period: 60s

x-worker: &worker
  <<: *service
  stop_grace_period: 330s
  depends_on:
    migrate: {condition: service_completed_successfully}
    temporal-namespace: {condition: service_completed_successfully}

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh, -euc]
  restart: on-failure:5

services:
  api:
    <<: *service
    command: [serve, --host, 0.0.0.0, --port, "8787", --monitor, "0.0.0.0:9464"]
    environment:
      <<: *environment
      PERDURE_API_TOKEN: ${PERDURE_API_TOKEN:?Put a token in .env}
      PERDURE_ALLOWED_HOSTS: '["api"]'
    ports: ["127.0.0.1:8787:8787"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  worker:
    <<: *worker
    command: [worker, --duty, runs, --monitor, "0.0.0.0:9464"]
    deploy: {replicas: 2}

  maintenance:
    <<: *worker
    command: [worker, --duty, maintenance, --monitor, "0.0.0.0:9464"]

  migrate:
    <<: *perdure
    command: [store, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: pgvector/pgvector:0.8.1-pg17
    command: [postgres, -c, max_connections=300]
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: perdure
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the server that initialises a new volume answers on its socket, and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, perdure]
      interval: 3s
      timeout: 3s
      retries: 40

  temporal-schema:
    <<: *temporal-tools
    command:
      - |
        prepare() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u perdure --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d /etc/temporal/schema/postgresql/v12/$$2/versioned
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    environment:
      SQL_PASSWORD: *password
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: perdure
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/perdure.yaml
    volumes: ["./deploy/compose/temporal.yaml:/etc/temporal/config/dynamicconfig/perdure.yaml:ro"]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 3s
      timeout: 3s
      retries: 40
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    <<: *temporal-tools
    command:
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe --namespace default && exit
          temporal operator namespace create --namespace default --retention 72h || true
          sleep 2
        done
        exit 1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
      interval: 10s
      timeout: 3s
      retries: 12
    depends_on:
      temporal: {condition: service_healthy}

volumes:
  postgres:
