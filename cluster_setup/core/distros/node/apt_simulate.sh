# Prints apt's plan for an installation, and fails if there is none or it would remove a package. Changes nothing.
#
# The function apt_get runs apt-get with its lists and its status file in $scratch, `simulate MORE...` plans the wanted
# packages and more, and refuse_removals judges a plan. `in_state PATTERN` prints the packages in those states.

: "${scratch:?}" "${from_stock?}"
mkdir -p "$scratch/lists/partial"

# Unfinished packages may lack what they depend on, so they are planned as if they were new.
unfinished=$(in_state 'unpacked|half-installed')
awk -v RS= -v ORS='\n\n' '!/\nStatus: install [a-z]+ (unpacked|half-installed)/' /var/lib/dpkg/status >"$scratch/status"

# One dead source does not matter if the others have the packages.
[ "$from_stock" ] || apt_get update || true
# shellcheck disable=SC2086 # A word for each package.
plan=$(simulate $unfinished) || { echo "$plan" >&2; exit 1; }
echo "$plan"
echo "$plan" | refuse_removals
