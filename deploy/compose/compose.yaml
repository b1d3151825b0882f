# The daemon, a server and a client that exchange RDMA traffic, and Prometheus and Grafana to watch.
#   docker compose -f deploy/compose/compose.yaml up --build
name: vrnic

x-unprivileged: &unprivileged
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-application: &application
  <<: *unprivileged
  image: vrnic-tools
  init: true
  restart: on-failure
  # This volume and these two variables are all that an application needs.
  volumes: ["runtime:/run/vrnic:ro"]
  environment:
    VRNIC_RUNTIME_DIR: /run/vrnic
    LD_PRELOAD: /run/vrnic/libvrnic-preload.so

services:
  vrnicd:
    <<: *unprivileged
    image: vrnic
    build: ../..
    command: [--http, "0.0.0.0:9477"]
    restart: on-failure
    volumes: ["runtime:/run/vrnic"]
    ports: ["127.0.0.1:9477:9477"]

  server:
    <<: *application
    build: {context: ../.., target: tools}
    command: [rping, -s, -P, -S, "4096"]
    depends_on:
      vrnicd: {condition: service_healthy}

  client:
    <<: *application
    pull_policy: never # It is the server's image.
    command:
      - sh
      - -ec
      - while sleep 1; do rping -c -a server -V -S 4096 -C 1000; echo "1000 pings verified"; done
    depends_on: [server]

  prometheus:
    image: prom/prometheus:v2.42.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/vrnic.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/vrnic.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/vrnic.yml:ro
      - ../grafana/vrnic.json:/etc/grafana/dashboards/vrnic.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  runtime:
