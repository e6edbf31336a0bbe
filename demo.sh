#!/bin/sh
# From a fresh clone on Debian or Ubuntu to a finished training job: sudo ./demo.sh [--vm]
set -eu
cd "$(dirname "$0")"

if [ "$(id -u)" != 0 ]; then
    echo "The demo needs root, for its containers. Run: sudo $0 $*" >&2
    exit 1
fi

# The environment belongs to whoever owns the clone, who can then use and delete it without sudo.
as_owner() {
    if [ -O . ]; then "$@"; else runuser -u "$(stat -c %U .)" -- "$@"; fi
}

if [ ! -x .venv/bin/pip ]; then
    if ! python3 -c 'import ensurepip' 2>/dev/null; then
        echo "Installing on this machine, with apt: python3-venv" >&2
        apt-get -qq update || true # One dead third-party source fails the update.
        DEBIAN_FRONTEND=noninteractive apt-get -qq install python3-venv >/dev/null
    fi
    as_owner python3 -m venv .venv
fi

echo "Installing cluster-setup in .venv" >&2
as_owner .venv/bin/pip install --quiet --disable-pip-version-check --editable '.[lab]'
export PYTHONDONTWRITEBYTECODE=1 # Root's bytecode would make the clone undeletable by its owner.
exec .venv/bin/cluster-setup demo "$@"
