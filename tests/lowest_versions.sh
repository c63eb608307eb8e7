#!/bin/sh
# The tests, at the lowest versions that pyproject.toml allows together. Takes pytest's arguments.
set -eu
cd "$(dirname "$0")/.."
./run install
.venv/bin/uv venv --quiet --clear --python .venv/bin/python .venv-lowest
.venv/bin/uv pip install --quiet --python .venv-lowest --compile-bytecode --resolution lowest-direct \
    --all-extras --requirements pyproject.toml --editable .
exec .venv-lowest/bin/python -m pytest -n 4 --dist worksteal "$@"
