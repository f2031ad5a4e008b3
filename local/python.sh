# shellcheck shell=bash
# `find_python ROOT` sets ${python} to an interpreter that has espnet-dies: the active one, or else
# that of ROOT/.venv, which it makes if need be.

has_package() {
    "$1" -P -c 'import importlib.util as u, sys
sys.exit(not all(map(u.find_spec, ("espnet_dies", "espnet2", "typer"))))' 2>/dev/null
}

suitable_python() {
    local candidate
    for candidate in python3 python3.12 python3.13 \
        "${PYENV_ROOT:-${HOME}/.pyenv}"/versions/3.1[23]*/bin/python3; do
        if "${candidate}" -c 'import ensurepip, sys
sys.exit(sys.version_info[:2] not in ((3, 12), (3, 13)))' 2>/dev/null; then
            "${candidate}" -c 'import sys; print(sys.executable)'
            return
        fi
    done
    return 1
}

# make_venv ROOT [EXTRAS]
make_venv() {
    local base venv=$1/.venv
    echo "Installing espnet-dies in ${venv}" >&2
    if "${venv}/bin/python" -m pip --version >/dev/null 2>&1; then
        :
    elif base=$(suitable_python); then
        "${base}" -m venv "${venv}" || return
    else # uv downloads an interpreter.
        command -v uv >/dev/null || python3 -m pip install -q --target "$1/.venv-uv" uv || return
        PATH=${PATH}:$1/.venv-uv/bin uv venv -q --allow-existing --seed --python 3.12 "${venv}" ||
            return
    fi
    # uv is several times faster, but only pip reads pip's settings for a private index.
    "${venv}/bin/python" -m pip install -q uv &&
        { "${venv}/bin/uv" pip install -q --python "${venv}/bin/python" -e "$1${2:-}" ||
            "${venv}/bin/python" -m pip install -q -e "$1${2:-}"; }
}

find_python() {
    for python in python3 "$1/.venv/bin/python"; do
        has_package "${python}" && return
    done
    if [ ! -f "$1/pyproject.toml" ]; then
        echo "error: $(command -v python3) lacks espnet-dies; activate the environment that has" \
            "it, or install it in the one that path.sh activates" >&2
        return 1
    fi
    make_venv "$1" && return
    echo "error: could not install espnet-dies; it needs Python 3.12 or 3.13 and a package index" >&2
    return 1
}
