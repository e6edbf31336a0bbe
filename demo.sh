#!/bin/sh
# From a fresh clone on Debian or Ubuntu to a finished training job: sudo ./demo.sh [--vm]
set -eu
cd "$(dirname "$0")"
. scripts/venv.sh

install_extra lab
exec .venv/bin/cluster-setup demo "$@"
