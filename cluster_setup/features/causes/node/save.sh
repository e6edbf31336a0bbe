# Writes the `items` and the output of the function `system` as a record of this `version`, to each of the `paths`.

: "${version:?}" "${paths:?}" "${items?}"

directory=$(dirname "${paths%%$'\n'*}")
mkdir -p "$directory"
chmod 700 "$directory"
new=$(mktemp "$directory/.cluster-setup.XXXXXX")
trap 'rm -f "$new"' EXIT
{
    echo "version $version time $(date +%s)"
    printf '%s\n' "$items"
    system
} | gzip -1 >"$new"
for path in $paths; do ln -fT "$new" "$path"; done
