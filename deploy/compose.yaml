# Three nodes for development, without logins. Untested with a container engine; see docs/guide/install.md.
# Clients on this machine connect to 127.0.0.1:9092, and those in containers of this project to partita-1:9092.
name: partita

x-node: &node
  build: ..
  command: [serve]
  restart: unless-stopped
  stop_grace_period: 1m
  read_only: true
  cap_drop: [ALL]
  depends_on:
    certificate:
      condition: service_completed_successfully
  healthcheck:
    test: [CMD, partita, topic, list]
    interval: 5s
    start_period: 1m

x-settings: &settings
  PARTITA_LISTENERS: CONTAINERS://:9092,HOST://:9094
  PARTITA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT
  PARTITA_HTTP_LISTENER: ":9080"
  PARTITA_CLUSTER_LISTENER: ":9093"
  PARTITA_CLUSTER_PEERS: 1@partita-1:9093,2@partita-2:9093,3@partita-3:9093
  PARTITA_CLUSTER_SSL_KEYSTORE_LOCATION: /tls/tls.crt
  PARTITA_CLUSTER_SSL_KEY_LOCATION: /tls/tls.key
  PARTITA_CLUSTER_SSL_TRUSTSTORE_LOCATION: /tls/ca.crt

services:
  # Runs before the nodes, and makes the certificate with which they know each other. The image has OpenSSL, and the build needs it anyway.
  certificate:
    image: golang:1.26-bookworm
    command: [sh, -c, sh /cluster-certificate /tls && chown -R 65532:65532 /tls]
    network_mode: none
    volumes: ["./cluster-certificate:/cluster-certificate:ro", "tls:/tls"]

  partita-1:
    <<: *node
    environment:
      <<: *settings
      PARTITA_NODE_ID: "1"
      PARTITA_ADVERTISED_LISTENERS: CONTAINERS://partita-1:9092,HOST://127.0.0.1:9092
    ports: ["127.0.0.1:9092:9094", "127.0.0.1:9080:9080"]
    volumes: ["data-1:/var/lib/partita", "tls:/tls:ro"]

  partita-2:
    <<: *node
    environment:
      <<: *settings
      PARTITA_NODE_ID: "2"
      PARTITA_ADVERTISED_LISTENERS: CONTAINERS://partita-2:9092,HOST://127.0.0.1:9093
    ports: ["127.0.0.1:9093:9094", "127.0.0.1:9081:9080"]
    volumes: ["data-2:/var/lib/partita", "tls:/tls:ro"]

  partita-3:
    <<: *node
    environment:
      <<: *settings
      PARTITA_NODE_ID: "3"
      PARTITA_ADVERTISED_LISTENERS: CONTAINERS://partita-3:9092,HOST://127.0.0.1:9094
    ports: ["127.0.0.1:9094:9094", "127.0.0.1:9082:9080"]
    volumes: ["data-3:/var/lib/partita", "tls:/tls:ro"]

volumes:
  tls:
  data-1:
  data-2:
  data-3:
