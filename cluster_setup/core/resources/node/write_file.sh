# Replaces the file `path` with `content`, which is in base64. If that fails, the file keeps its old content.
#
# The function `prepare` sets up "$new", the file beside `path` that is about to take its place.

: "${path:?}" "${content?}"

# A container's /etc/hosts is a mount point, which nothing can be renamed onto. It gets its room before it is changed.
overwrite() {
    local had needs
    had=$(stat -c %s "$path")
    needs=$(stat -c %s "$new")
    if ((needs > had)) && ! { printf "%$((needs - had))s" '' >>"$path" && sync "$path"; }; then
        truncate -s "$had" "$path"
        exit 1
    fi
    dd if="$new" of="$path" bs=1M conv=notrunc,fsync status=none
    truncate -s "$needs" "$path"
}

path=$(readlink -m "$path")
[ ! -e "$path" ] || [ -f "$path" ] || { echo "$path is not a regular file, so it was not written" >&2; exit 1; }
new=
trap '[ $? = 0 ] || echo "$path could not be written" >&2; [ -z "$new" ] || rm -f "$new"' EXIT
mkdir -p "${path%/*}/"
new=$(mktemp "${path%/*}/.cluster-setup.XXXXXX")
printf %s "$content" | base64 -d >"$new"
prepare
sync "$new"
if mountpoint -q "$path"; then overwrite; else mv -fT "$new" "$path"; fi
[ ! -e /sys/fs/selinux/enforce ] || [ "$(id -u)" != 0 ] || restorecon "$path"
