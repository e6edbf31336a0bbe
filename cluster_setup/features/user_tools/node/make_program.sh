# Turns the zip archive in the file `new` into the program for `path`: the script `start`, a line with the `label` and
# the checksum, and the archive.
#
# The function `find_python` sets `python`, which runs the source `add_bytecode` on the archive first. That is left
# out if it fails, or if a user could have altered that Python, as in a conda of their own.
: "${path:?}" "${new:?}" "${start:?}" "${label:?}" "${add_bytecode:?}"

compiled() (
    python=
    find_python
    [ -x "$python" ] && enter "${python%/*}" guarded && "$python" -I -S -c "$add_bytecode" "$path" <"$new"
)

archive=$(compiled 2>/dev/null | base64) || archive=$(base64 "$new")
checksum=$(printf %s "$archive" | base64 -d | sha256sum)
printf '%s\n' "$start$label${checksum%% *}" >"$new"
printf %s "$archive" | base64 -d >>"$new"
