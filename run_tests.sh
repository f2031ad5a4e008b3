#!/usr/bin/env bash
# Runs the tests; arguments go to pytest. With AN4=DIR, those on real speech run too.
set -euo pipefail
[ -z "${AN4:-}" ] || AN4=$(cd "${AN4}" && pwd)
cd "$(dirname "$0")"
# shellcheck source=local/python.sh
. local/python.sh
find_python "${PWD}"
exec "${python}" -m pytest "$@"
