# From the repository's root: docker build -f infra/Dockerfile -t remit .
FROM python:3.11-slim AS build
COPY . /source
# Those that a role can need. The adapters for agent frameworks belong in an agent's own image.
ARG EXTRAS=aws,mcp,otel,postgres,prove,s3,stripe
RUN python -m venv /opt/remit && /opt/remit/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM python:3.11-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home remit \
    && install -d -o remit -g remit /var/lib/remit/home /var/lib/remit/blobs /var/lib/remit/tls
COPY --from=build /opt/remit /opt/remit
# Apps are imported from /app. Copy yours there in an image built on this one.
COPY examples /app/examples
WORKDIR /app
ENV PATH=/opt/remit/bin:$PATH \
    PYTHONPATH=/app \
    PYTHONUNBUFFERED=1 \
    REMIT_HOME=/var/lib/remit/home \
    REMIT_BLOBS=/var/lib/remit/blobs
USER 10001
CMD ["remit", "--help"]
