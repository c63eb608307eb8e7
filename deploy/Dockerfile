# From the repository's root: docker build -f deploy/Dockerfile -t latelearn .
ARG BASE=python:3.11.14-slim-bookworm

FROM ${BASE} AS base
COPY --chmod=755 deploy/portable /usr/local/bin/portable

FROM base AS build
ARG EXTRAS=avro,msk,protobuf
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY pipeline pipeline
COPY producers producers
RUN python -m venv --without-pip /opt/latelearn \
    && pip --python /opt/latelearn install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"
# The kernels go beside the installed sources, where any user can read them.
COPY deploy/compile.py .
RUN portable /opt/latelearn/bin/python compile.py

FROM base
# Some clusters choose the user themselves, so any may write to the cache.
RUN useradd --uid 10001 --home-dir /var/cache/latelearn latelearn \
    && install -d -m 1777 /var/cache/latelearn
COPY --from=build /opt/latelearn /opt/latelearn
ENV PATH=/opt/latelearn/bin:$PATH \
    HOME=/var/cache/latelearn \
    PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/cache/latelearn
VOLUME /var/cache/latelearn
ENTRYPOINT ["portable", "latelearn"]
CMD ["--help"]
