# Prints each of $names with its IPv4 addresses.
# With a dead name server every look-up takes long, and the first slow one says enough.

: "${names:?}"

for name in $names; do
    said=$(timeout $((3 * PACE)) getent ahostsv4 "$name") || [ $? != 124 ] || { echo "$name slow"; exit; }
    printf %s "$name"
    last=
    for word in $said; do
        [ "$word" != STREAM ] || printf ' %s' "$last"
        last=$word
    done
    echo
done
