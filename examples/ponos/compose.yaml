services:
  redis:
    image: redis:7
    command: ["redis-server", "--appendonly", "yes"]
    volumes:
      - redis:/data

  scheduler:
    build:
      context: ../..
      dockerfile: examples/ponos/Dockerfile
    volumes:
      - ./ponos.toml:/app/ponos.toml:ro
    depends_on:
      - redis
    deploy:
      replicas: 2
    init: true
    restart: unless-stopped
    # A shutdown can take the 20 s of --grace, and 8 s more.
    stop_grace_period: 30s

volumes:
  redis:
