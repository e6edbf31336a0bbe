# Turns the zip archive in the file `new` into the program for `path`: the script `start`, a line with the `label` and
# the checksum, and the archive. If the node has a Python, the source `add_bytecode` compiles the archive first.
: "${path:?}" "${new:?}" "${start:?}" "${label:?}" "${add_bytecode:?}"

# `start` finds a Python, and passes $0 and its arguments to that.
archive=$(sh -c "$start" -c "$add_bytecode" "$path" <"$new" 2>/dev/null | base64) || archive=$(base64 "$new")
checksum=$(printf %s "$archive" | base64 -d | sha256sum)
printf '%s\n' "$start$label${checksum%% *}" >"$new"
printf %s "$archive" | base64 -d >>"$new"
