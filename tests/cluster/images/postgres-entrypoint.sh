#!/bin/bash
# The part of the official image's behaviour that the chart relies on.
set -euo pipefail

mkdir -p "$PGDATA"
chmod 700 "$PGDATA"
if [[ ! -s $PGDATA/PG_VERSION ]]; then
  # shellcheck disable=SC2086 # The variable holds several arguments.
  initdb --username "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD") ${POSTGRES_INITDB_ARGS:-}
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
  printf '%s\n' "listen_addresses = '*'" "unix_socket_directories = '/var/run/postgresql'" >>"$PGDATA/postgresql.conf"
  postgres --single postgres <<<"CREATE DATABASE \"${POSTGRES_DB:-$POSTGRES_USER}\""
fi
exec "$@"
