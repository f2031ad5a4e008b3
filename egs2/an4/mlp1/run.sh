#!/usr/bin/env bash
# The phoneme classifier. ./run.sh --help lists its stages and options.
set -euo pipefail

root=$(realpath "$(dirname "$(realpath "$0")")/../../..")
# shellcheck source=local/python.sh
. "${root}/local/python.sh"
find_python "${root}"
exec "${python}" -P -m espnet_dies phonemes run "$@"
