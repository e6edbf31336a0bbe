# Adds `entry` to the journal in `directory`. With a `path`, it first copies that file there, unless this run has.
# `state` prints the file's mode, owner and checksum, and `content` prints the file.

: "${directory:?}" "${entry:?}" "${path?}"
mkdir -p "${directory%/*}"
umask 077
mkdir -p "$directory"
if [ "$path" ] && [ ! -e "$directory/before$path" ]; then
    mkdir -p "$directory/files${path%/*}" "$directory/before${path%/*}"
    state >"$directory/state"
    if [ -s "$directory/state" ]; then
        content >"$directory/files$path"
        sync "$directory/files$path"
    fi
    mv "$directory/state" "$directory/before$path"
fi
[ -z "$path" ] || rm -f "$directory/after$path"
printf '%s\n' "$entry" >>"$directory/journal"
