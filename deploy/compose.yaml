# Three replicas on PostgreSQL, behind nginx. See docs/operating.md.
name: tapeline

x-replica: &replica
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    TAPELINE_DATABASE_URL: postgresql://tapeline@postgres/tapeline
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    TAPELINE_PUBLIC_URL: ${TAPELINE_PUBLIC_URL:-http://127.0.0.1:9315}
    # Only nginx reaches the replicas, from this network.
    TAPELINE_TRUSTED_PROXIES: 172.30.93.0/24
  volumes:
    - data:/data # They share config.toml here.
  depends_on:
    postgres:
      condition: service_healthy
  ulimits:
    nofile: 65536
  stop_grace_period: 20s
  restart: unless-stopped

services:
  replica1: *replica
  replica2: *replica
  replica3: *replica

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: tapeline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, tapeline]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nginx:
    image: nginx:stable
    ports:
      - 127.0.0.1:9315:9315
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    # nginx looks the names up once, so it restarts when Compose replaces a replica.
    depends_on:
      replica1: &healthy { condition: service_healthy, restart: true }
      replica2: *healthy
      replica3: *healthy
    restart: unless-stopped

volumes:
  data:
  postgres:

networks:
  default:
    ipam:
      config:
        - subnet: 172.30.93.0/24
