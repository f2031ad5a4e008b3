#!/usr/bin/env bash
# Runs the tests; arguments go to pytest. With AN4=DIR, those on real speech run too.
set -euo pipefail
[ -z "${AN4:-}" ] || AN4=$(cd "${AN4}" && pwd)
cd "$(dirname "$0")"
# shellcheck source=local/python.sh
. local/python.sh
find_python "${PWD}"
export OMP_NUM_THREADS=1
# uv installs no bytecode, so each of the tests' many processes would compile torch and ESPnet anew.
unset PYTHONDONTWRITEBYTECODE
exec "${python}" -m pytest -n auto --maxprocesses 4 --dist loadfile "$@"
