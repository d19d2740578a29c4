# From the repository's root: docker build -f deploy/Dockerfile -t tapeline .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY docs /source/docs
COPY src /source/src
RUN python -m venv /opt/tapeline \
    && /opt/tapeline/bin/pip install --no-cache-dir "/source[postgres]"

FROM python:3.12-slim
COPY --from=build /opt/tapeline /opt/tapeline
RUN useradd --system --uid 10001 --home-dir /data tapeline \
    && install -d -o tapeline -m 700 /data
ENV PATH=/opt/tapeline/bin:$PATH \
    TAPELINE_HOME=/data \
    TAPELINE_HOST=0.0.0.0 \
    TAPELINE_LOG_FORMAT=json \
    NUMBA_CACHE_DIR=/data/.cache/numba
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 9315
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9315/ready')"]
ENTRYPOINT ["tapeline"]
CMD ["serve"]
