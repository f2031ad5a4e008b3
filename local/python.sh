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

make_venv() {
    local base uv=uv
    echo "Installing espnet-dies in $1/.venv (once)" >&2
    base=$(suitable_python) || base=3.12 # uv downloads that one.
    if ! command -v uv >/dev/null || ! uv --version >/dev/null 2>&1; then
        # uv installs torch several times faster than pip does.
        uv=$1/.venv-uv/bin/uv
        "$(suitable_python || echo python3)" -m pip install -q --upgrade --target "$1/.venv-uv" uv ||
            return
    fi
    { [ -x "$1/.venv/bin/python" ] || "${uv}" venv -q --seed --python "${base}" "$1/.venv"; } &&
        "${uv}" pip install -q --python "$1/.venv/bin/python" -e "$1${2:-}"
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
