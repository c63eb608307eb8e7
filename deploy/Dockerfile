# From the repository's root: docker build -f deploy/Dockerfile -t latelearn .
ARG BASE=python:3.11.14-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY pipeline pipeline
COPY producers producers
RUN python -m venv --without-pip /opt/latelearn \
    && pip --python /opt/latelearn install --no-cache-dir -c constraints.txt .

FROM ${BASE}
RUN useradd --uid 10001 --create-home --home-dir /var/cache/latelearn latelearn
COPY --from=build /opt/latelearn /opt/latelearn
# Kernels are compiled for the processor that runs them, so at the first start and not here.
ENV PATH=/opt/latelearn/bin:$PATH \
    HOME=/var/cache/latelearn \
    NUMBA_CACHE_DIR=/var/cache/latelearn/numba \
    PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/cache/latelearn
VOLUME /var/cache/latelearn
ENTRYPOINT ["latelearn"]
CMD ["--help"]
