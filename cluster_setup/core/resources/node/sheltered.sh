# Runs the function install_packages, and shows the end of its output afterwards.
#
# Writing to a connection that has been cut would kill it half-way.

: "${scratch:?}"
trap : TERM # What it said is wanted at the time limit too.
# To the left of ||, it would go on after an error.
set +e
(set -e; install_packages) >"$scratch/said" 2>&1
status=$?
set -e
tail -n 100 "$scratch/said"
exit "$status"
