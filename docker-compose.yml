# Remit in front of the example shop. docs/local-servers.md says how to make the four secrets.
name: remit

x-settings: &settings
  REMIT_KAFKA: kafka:19092
  REMIT_REDIS: redis://redis:6379/0
  REMIT_NAMESPACE: ${REMIT_NAMESPACE:-shop}
  REMIT_HOME: /var/lib/remit/home
  REMIT_BLOBS: /var/lib/remit/blobs

# Without this the roles still work, but by the topics, which is slower.
x-direct: &direct
  REMIT_DIRECT_CA_FILE: /var/lib/remit/tls/decider.pem

x-root-secret: &root-secret
  REMIT_ROOT_SECRET: ${REMIT_ROOT_SECRET:?make one as docs/local-servers.md shows}
  REMIT_OLD_ROOT_SECRETS: ${REMIT_OLD_ROOT_SECRETS:-}

x-image: &image
  build:
    context: .
    dockerfile: infra/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-role: &role
  <<: *image
  restart: unless-stopped
  # Time for a worker to finish and report the attempts that it has in flight.
  stop_grace_period: 60s
  volumes: ["blobs:/var/lib/remit/blobs", "tls:/var/lib/remit/tls:ro"]
  depends_on: &applied
    certificate: { condition: service_completed_successfully }
    apply: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INNER://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INNER://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INNER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The log is the ledger. With no replica, only fsync keeps a commit through a power cut.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_TRANSACTION_PARTITION_VERIFICATION_ENABLE: "true"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-cluster.sh cluster-id --bootstrap-server kafka:19092
      interval: 10s
      timeout: 20s
      retries: 12

  redis:
    image: redis:8
    restart: unless-stopped
    command: redis-server --maxmemory-policy noeviction
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: redis-cli ping
      interval: 2s
      retries: 30

  shop:
    <<: *image
    restart: unless-stopped
    command: python -m examples.shop.server --host 0.0.0.0 --port 8600
    ports: ["127.0.0.1:8600:8600"]
    healthcheck:
      test: python -c "import socket; socket.create_connection(('127.0.0.1', 8600))"
      interval: 5s
      retries: 12

  # Runs only when asked for. Compose reads the whole file first, so the keys that this makes
  # cannot be required below: a service that lacks its key stops, and says so.
  key:
    <<: *image
    profiles: [tools]
    entrypoint: remit key
    command: list
    environment:
      <<: [*settings, *root-secret]
    depends_on:
      kafka: { condition: service_healthy }

  apply:
    <<: *image
    command: remit apply examples.shop.app:app
    volumes: ["blobs:/var/lib/remit/blobs"]
    environment:
      <<: *settings
      REMIT_KEY: ${REMIT_OPERATOR_KEY:-}
    depends_on:
      kafka: { condition: service_healthy }

  # The direct route needs TLS between containers. Only the decider's volume has the private key.
  certificate:
    <<: *image
    working_dir: /var/lib/remit
    entrypoint: [sh, -c]
    command:
      - >-
        test -f home/decider.key -a -f tls/decider.pem ||
        openssl req -x509 -newkey ed25519 -nodes -days 3650 -subj /CN=decider
        -addext subjectAltName=DNS:decider -keyout home/decider.key -out tls/decider.pem
    volumes: ["tls:/var/lib/remit/tls", "decider:/var/lib/remit/home"]

  decider:
    <<: *role
    command: remit serve examples.shop.app:app --role decider
    volumes:
      - blobs:/var/lib/remit/blobs
      - tls:/var/lib/remit/tls:ro
      - decider:/var/lib/remit/home
    environment:
      <<: [*settings, *root-secret, *direct]
      REMIT_DIRECT_HOST: 0.0.0.0
      REMIT_DIRECT_PORT: 8701
      REMIT_DIRECT_URL: wss://decider:8701
      REMIT_DIRECT_CERT_FILE: /var/lib/remit/tls/decider.pem
      REMIT_DIRECT_KEY_FILE: /var/lib/remit/home/decider.key

  outbox:
    <<: *role
    command: remit serve examples.shop.app:app --role outbox
    environment:
      <<: [*settings, *direct]
      REMIT_KEY: ${REMIT_OUTBOX_KEY:-}
      SHOP_URL: http://shop:8600
    depends_on:
      <<: *applied
      shop: { condition: service_healthy }

  projector:
    <<: *role
    command: remit serve examples.shop.app:app --role projector
    environment: *settings

  http:
    <<: *role
    command: remit serve examples.shop.app:app --role http
    ports: ["127.0.0.1:8700:8700"]
    environment:
      <<: [*settings, *direct]
      REMIT_HTTP_KEY: ${REMIT_HTTP_KEY:-}
      REMIT_HTTP_HOST: 0.0.0.0
      REMIT_HTTP_PORT: 8700

volumes:
  kafka:
  blobs:
  redis:
  decider:
  tls:
