#!/bin/sh
# From a fresh clone on Debian or Ubuntu to a test run: sudo ./test.sh [PYTEST ARGUMENTS]
set -eu
cd "$(dirname "$0")"
. scripts/venv.sh

install_extra dev
exec .venv/bin/pytest -p no:cacheprovider "$@"
