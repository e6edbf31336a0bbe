# Defines `look USER GROUP...`, which prints the first directory or file that keeps the user from some paths, if any.
# An account that has yet to be made is tried as nobody, with those of its groups that exist.
#
# paths: one on each line

: "${paths:?}"
way=$({ echo "$paths"; echo "$paths" | xargs -d '\n' readlink -m || true; } |
    awk -F / '{ path = ""; for (i = 2; i <= NF; i++) print path = path "/" $i }' | sort -u)

look() {
    user=$1
    shift
    groups=$({ id -G "$user" || echo 65534; [ $# = 0 ] || getent group "$@" | cut -d : -f 3 || true; } | xargs | tr ' ' ,)
    # shellcheck disable=SC2016 # The user's shell expands these.
    echo "$way" | setpriv --reuid="$(id -u "$user" || echo 65534)" --regid="${groups%%,*}" --groups="$groups" sh -c '
        while read -r path; do
            if [ -d "$path" ]; then [ -x "$path" ]; else [ ! -f "$path" ] || [ -r "$path" ]; fi ||
                { stat -Lc "$0 %A %U:%G %n" "$path"; exec cat >/dev/null; }
        done' "$user"
} 2>/dev/null
