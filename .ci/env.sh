# shellcheck shell=bash
# Source this from the repository's root to install the pinned linters in the user's cache and put them on PATH.

# pinned INSTALLER LIST prints a folder that holds what LIST pins, installing it first if need be.
pinned() {
    local folder
    folder=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}/$(basename "$2" .txt)-$(git hash-object "$2" | cut -c 1-12)
    if [[ ! -e $folder/installed ]]; then
        { rm -rf "$folder" && "$1" "$folder" "$2" && touch "$folder/installed"; } >&2 || return
    fi
    echo "$folder"
}

from_conda_forge() {
    local installer
    for installer in micromamba mamba conda; do
        if command -v $installer >/dev/null; then
            $installer create --yes --quiet --prefix "$1" --override-channels --channel conda-forge --file "$2"
            return
        fi
    done
    echo "the linters need micromamba, mamba or conda on PATH"
    return 1
}

# Only the linters' own programs go on PATH, so the environment's python goes in a folder of its own.
# uv fetches and unpacks in parallel; pip alone needs many minutes for PyTorch's 3 GB of wheels.
from_pypi() {
    python3 -m venv "$1/venv" && "$1/venv/bin/python" -m pip install --quiet uv==0.13.15 &&
        "$1/venv/bin/uv" pip install --quiet --no-cache --python "$1/venv/bin/python" --requirement "$2"
}

# Unpacks the one source package of the list into a folder named source. pip reads its metadata, and compiles nothing.
source_from_pypi() {
    python3 -m venv "$1/venv" && mkdir "$1/source" &&
        "$1/venv/bin/python" -m pip download --quiet --no-cache-dir --no-deps --dest "$1" --requirement "$2" &&
        tar --extract --file "$1"/*.tar.gz --directory "$1/source" --strip-components 1 && rm "$1"/*.tar.gz
}

linters_from_pypi() {
    from_pypi "$@" && mkdir "$1/bin" && ln -s "$1/venv/bin/ruff" "$1/venv/bin/mypy" "$1/bin"
}

weft_linters=$(pinned from_conda_forge .ci/linters.txt)/bin || return
weft_linters+=:$(pinned linters_from_pypi .ci/python-linters.txt)/bin || return
export PATH=$weft_linters:$PATH
