# Prints what a rank finds in its login. It runs in the job user's own shell, which does not stop on errors.
#
# It is given the patterns of the variables that matter, and the functions limits and remove_ipc.

: "${variables:?}" "${python_variables:?}"

one_line() { tr -s '[:space:]' ' ' | sed 's/ $//'; }

echo "host=$(uname -n)"
limits
env | grep -E "^($variables)="
mpirun=$(command -v mpirun)
echo "mpirun=$(readlink -f "$mpirun")"
# Below a complaint about a file of parameters, Open MPI quotes from that file.
echo "mpirun-version=$(mpirun --version 2>&1 | sed -n '1p; 1{/keyval parser/q;}; 2{p;q;}' | one_line)"
for file in /etc/openmpi*/openmpi-mca-params.conf "${mpirun%/*}/../etc/openmpi-mca-params.conf" ~/.openmpi/mca-params.conf; do
    [ ! -f "$file" ] || sed -nE 's/ *#.*//; s/^ *(btl_tcp_if_\w+) *= */mca-\1=/p' "$file" 2>/dev/null
done
echo "python=$({ type -t conda; env | grep -E "^($python_variables)=" | sort; } | cksum)"
echo "remove-ipc=$(remove_ipc)"
[ -z "${TMPDIR-}" ] || [ -w "$TMPDIR/." ] || echo "bad-tmpdir=$TMPDIR"
echo done=yes
