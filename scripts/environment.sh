# shellcheck shell=sh
# Read by the other scripts, with what to set up in $purpose. Leaves them in the checkout, with .venv in use.
cd "$(dirname "$0")/.." || exit
scripts/setup "${purpose:?}"
export PATH="$PWD/.venv/bin:$PATH" PYTHONPATH="$PWD/recipes-tests/lib:$PWD/meta-tracing/lib"
# As pip does for users. With PYTHONDONTWRITEBYTECODE set, every start of oetrace would compile it again.
python -m compileall -q tools/oetrace
