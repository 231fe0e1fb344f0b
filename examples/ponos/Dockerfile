# From the root of the checkout: docker build -f examples/ponos/Dockerfile .
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /src/
COPY cronkit /src/cronkit
RUN pip install --no-cache-dir /src

# Mount your file at /app/ponos.toml, where Ponos's image has it too.
WORKDIR /app
USER nobody
HEALTHCHECK --interval=30s --start-period=15s CMD ["cronkit", "health", "--app", "ponos.toml"]
CMD ["cronkit", "run", "ponos.toml"]
