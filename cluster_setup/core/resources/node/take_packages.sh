# Copies the `files`, each given by its checksum, size and path, from the server of serve_packages.sh.
# apt trusts any file in its cache that has the right size. So one gets its name only when it has been checked.

: "${address:?}" "${port:?}" "${token:?}" "${files:?}"

# A firewall may drop the attempt, which would then take minutes.
# shellcheck disable=SC2016 # For the inner shell.
timeout $((3 * PACE)) bash -c ': <>"$0"' "/dev/tcp/$address/$port"
exec 4<>"/dev/tcp/$address/$port"
echo "$token" >&4
printf '%s\n' "$files" | {
    part=
    trap 'rm -f "$part"' EXIT
    while read -r checksum size path; do
        [ -d "${path%/*}" ] || mkdir -p "${path%/*}"
        part=$path.cluster-setup
        timeout 300 head -c "$size" <&4 >"$part"
        [ "$(sha256sum <"$part")" = "$checksum  -" ]
        mv -fT "$part" "$path"
    done
}
