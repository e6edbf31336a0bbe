# Prints the state of the mount point `path`, as lines of NAME=VALUE. For a bind mount, `bound` is its directory.

: "${path:?}" "${bound?}"

# Looking inside wakes the automounter. It hangs if the server is gone, hence the child that can be killed.
# shellcheck disable=SC2016 # The child expands it.
look='[ ! -e "$0" ] || { stat -f "$0/." >/dev/null && find "$0/" -mindepth 1 -maxdepth 1 -print -quit; }'
if said=$(timeout -s KILL $((10 * PACE)) sh -c "$look" "$path" 2>&1); then
    echo "entry=${said//[![:print:]]/?}" # A user chose that name, and could give it further lines.
else
    echo entry=
    [[ $said == *'Permission denied'* ]] || echo silent=yes
fi
awk -v path="$path" '$2 != path { next }
    $3 != "autofs" { print "source=" $1; print "options=" $4 }
    $3 == "autofs" && $1 == "systemd-1" { print "automount=yes" }' /proc/mounts
[ -z "$bound" ] || [ ! "$path/." -ef "$bound/." ] || echo "source=$bound"
