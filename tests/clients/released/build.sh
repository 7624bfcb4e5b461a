#!/usr/bin/env bash
# `build.sh EVENKEEL DB` writes the database that `test_released.py` expects.
set -euo pipefail
evenkeel=$(realpath "$1") db=$(realpath -m "$2") scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

mkdir in
printf 'n\n1\n2\n' > in/a.csv
"$evenkeel" sql db <<'SQL'
CREATE TABLE t (n INT) WITH (publish = 'delta', retention = 'forever');
CREATE SOURCE inbox INTO t WITH (connector = 'files', path = 'in', settle = '100ms');
CREATE SINK outbox FROM t WITH (connector = 'files', path = 'out', format = 'csv', max_lag = 'forever');
SQL
"$evenkeel" sync db
"$evenkeel" sql db -c 'INSERT INTO t VALUES (3)'
"$evenkeel" backup db "$db"
rm -rf "$db/leases" "$db/locks"
