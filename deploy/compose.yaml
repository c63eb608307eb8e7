# docker compose up, then open http://127.0.0.1:3000. See docs/deploy.md.
name: latelearn

x-latelearn: &latelearn
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    LATELEARN_BOOTSTRAP_SERVERS: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *latelearn
  environment:
    LATELEARN_BOOTSTRAP_SERVERS: kafka:19092
    # For Prometheus, on compose's own network. The port is not published.
    LATELEARN_METRICS_HOST: 0.0.0.0
    LATELEARN_METRICS_PORT: "8000"
  stop_grace_period: 60s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import os, urllib.request as r; r.urlopen(f"http://127.0.0.1:{os.environ['LATELEARN_METRICS_PORT']}/readyz")
    interval: 10s
    timeout: 5s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      # The replays never end, so topics are bounded by size. A bound in time would delete unread
      # records while the stack is stopped.
      KAFKA_LOG_RETENTION_MS: "-1"
      KAFKA_LOG_RETENTION_BYTES: "134217728"
      KAFKA_LOG_SEGMENT_BYTES: "33554432"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 2m

  worker-skipe-rnn:
    <<: *worker
    command: worker --stream sea --model skipe-rnn

  replay-sea:
    <<: *latelearn
    command: replay synthetic-sea --stream sea --delay 10s --rate 200 --loop

  serve:
    <<: *latelearn
    command: serve --stream sea
    ports: ["127.0.0.1:8080:8080"]
    environment:
      LATELEARN_BOOTSTRAP_SERVERS: kafka:19092
      LATELEARN_HOST: 0.0.0.0
      LATELEARN_PORT: "8080"
    stop_grace_period: 45s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import os, urllib.request as r; r.urlopen(f"http://127.0.0.1:{os.environ['LATELEARN_PORT']}/readyz")
      interval: 10s
      timeout: 5s
      start_period: 2m

  worker-aux-net:
    <<: *worker
    command: worker --stream hyperplane --model aux-net --base-features x1,x2,x3,x4,x5

  replay-hyperplane:
    <<: *latelearn
    command: >-
      replay synthetic-hyperplane --stream hyperplane --base-features 5 --availability 0.8
      --delay 50 --rate 200 --loop

  worker-panel:
    <<: *worker
    command: worker --stream gaps --model panel

  replay-gaps:
    <<: *latelearn
    command: replay synthetic-hyperplane --stream gaps --availability 0.9 --delay 10s --rate 200 --loop

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 1m

  grafana:
    image: grafana/grafana:12.3.3
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus:
        condition: service_healthy
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/latelearn.json
      # Anyone on this machine may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 2m

volumes:
  kafka:
  prometheus:
