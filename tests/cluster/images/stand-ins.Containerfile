# PostgreSQL and Temporal from conda-forge, for clusters that cannot pull the official images. Each target has
# the user, entry point, folders and variables of the image that it stands in for.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS programs
COPY fetch.py /
RUN python3 -m venv /tmp/venv \
    && /tmp/venv/bin/pip install --no-cache-dir 'py-rattler>=0.30,<0.31' \
    && /tmp/venv/bin/python /fetch.py /opt/postgresql postgresql=18 pgvector \
    && /tmp/venv/bin/python /fetch.py /opt/temporal temporalio-cli=1.7 \
    && rm -rf /tmp/venv /root/.cache

FROM ${BASE_IMAGE} AS postgresql
COPY --from=programs /opt/postgresql /opt/postgresql
COPY postgres-entrypoint.sh /usr/local/bin/
RUN groupadd --gid 999 postgres && useradd --uid 999 --gid 999 --home-dir /var/lib/postgresql postgres
ENV PATH=/opt/postgresql/bin:$PATH PGDATA=/var/lib/postgresql/18/docker
STOPSIGNAL SIGINT
ENTRYPOINT ["postgres-entrypoint.sh"]
CMD ["postgres"]

FROM ${BASE_IMAGE} AS temporal
COPY --from=programs /opt/temporal/bin/temporal /usr/local/bin/
RUN useradd --uid 1000 temporal
USER 1000:1000
ENTRYPOINT ["temporal"]
