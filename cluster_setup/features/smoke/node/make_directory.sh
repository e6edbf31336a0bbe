# Makes the smoke job's `directory`, which only `user` can enter, and removes what runs that were killed have left.
: "${directory:?}" "${user:?}"

for old in "${directory%/*}"/smoke.*; do
    # Another run may be removing it too.
    [ -z "$(find "$old" -maxdepth 0 -mtime +0 2>/dev/null)" ] || remove_tree "$old" || true
done
install -d -m 700 -o "$user" "$directory"
