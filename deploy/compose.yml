# Two nodes on PostgreSQL: PIPELINE=/path/to/folder FILE=refund.yml DB_PASSWORD=… docker compose up
x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  environment:
    RATCHETFLOW_STATE: postgres://postgres:${DB_PASSWORD:?}@database/postgres?sslmode=disable

services:
  database:
    image: postgres:17
    environment: { POSTGRES_PASSWORD: "${DB_PASSWORD:?}" }
    volumes: ["state:/var/lib/postgresql/data"]
    healthcheck: { test: pg_isready -h localhost -U postgres, interval: 2s }
  deploy:
    <<: *node
    command: [deploy, "/pipeline/${FILE:?}"]
    volumes: ["${PIPELINE:?}:/pipeline:ro"]
    depends_on: { database: { condition: service_healthy } }
  node:
    <<: *node
    deploy: { replicas: 2 }
    ports: ["127.0.0.1:8088-8089:8088"]
    restart: always
    stop_grace_period: 11m
    depends_on: { deploy: { condition: service_completed_successfully } }

volumes:
  state:
