# Runs the function `download`. Then prints the checksum, size and path of each package that is new in the `caches`.

: "${scratch:?}" "${caches:?}"

packages() {
    printf '%s\n' "$caches" | while read -r cache; do
        [ ! -d "$cache" ] || find "$cache" -name partial -prune -o -type f \( -name '*.deb' -o -name '*.rpm' \) -printf '%s %p\n'
    done | sort
}

packages >"$scratch/cached"
download >/dev/null
packages | comm -13 "$scratch/cached" - | while read -r size path; do
    checksum=$(sha256sum <"$path")
    echo "${checksum%% *} $size $path"
done
