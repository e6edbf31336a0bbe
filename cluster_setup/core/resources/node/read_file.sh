# Prints the file `path`, or nothing if there is none. It fails for anything else: a file that cannot be read, is not
# a regular one, or has more than `limit` bytes.

: "${path:?}" "${limit:?}"

if ! size=$(stat -Lc %s "$path" 2>&1); then
    [[ $size != *': No such file or directory' ]] || exit 0
    echo "$size" >&2
    exit 1
fi
[ -f "$path" ] || { echo "$path is not a regular file" >&2; exit 1; }
((size <= limit)) || { echo "$path has more than $limit bytes" >&2; exit 1; }
head -c "$limit" "$path"
