# Waits up to limit seconds for the package manager's locks, and prints who holds them still.
#
# The function lock_holders prints those processes.

: "${limit:?}"
end=$((SECONDS + limit))
while holders=$(lock_holders); [ "$holders" ] && [ "$SECONDS" -lt "$end" ]; do sleep 1; done
echo "$holders"
