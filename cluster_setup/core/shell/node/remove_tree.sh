# remove_tree PATH...: deletes each tree, if it is there. Nothing else in cluster-setup deletes recursively.
#
# PATH must be absolute, and lie in a directory that is ours: cluster-setup in /etc, /run, /var/cache or /var/lib,
# or .cluster-setup anywhere. A scratch directory from `mktemp -d DIRECTORY/.cluster-setup.XXXXXX` is ours as a whole.
# It refuses if a link leads from our directory to PATH, or if anything is mounted on that way, on PATH or inside it.
# Our directory itself, and those for backups and labs, may lie on another disk.
# Its callers may have turned off stopping on errors, so it relies on none of that.

remove_tree() {
    local path ours way real point
    for path; do
        case $path in
        [!/]* | */ | */. | */.. | */./* | */../* | *//* | *$'\n'*) ours= ;;
        */.cluster-setup/*) ours=${path%%/.cluster-setup/*}/.cluster-setup ;;
        */.cluster-setup.?*) ours=${path%%/.cluster-setup.*}/. ;;
        /var/lib/cluster-setup/backups/*) ours=/var/lib/cluster-setup/backups ;;
        /var/lib/cluster-setup/lab/*) ours=/var/lib/cluster-setup/lab ;;
        /etc/cluster-setup/* | /run/cluster-setup/* | /var/cache/cluster-setup/* | /var/lib/cluster-setup/*)
            ours=${path%%/cluster-setup/*}/cluster-setup ;;
        *) ours= ;;
        esac
        [ "$ours" ] || { echo "'$path' is not in a directory of cluster-setup's, so it was not deleted" >&2; return 1; }
        [ -e "$path" ] || [ -L "$path" ] || continue

        way=${path#"${ours%/.}"}
        ours=$(readlink -e "$ours") || return
        ours=${ours%/}
        real=$(readlink -e "${path%/*}/") || return
        real=${real%/}/${path##*/}
        [ "$real" = "$ours$way" ] || { echo "$path lies behind a link, so it was not deleted" >&2; return 1; }

        # rm cannot tell a bind mount from a directory, if both are on one file system.
        while read -r _ _ _ _ point _; do
            printf -v point %b "${point//\\/\\0}"
            if [[ $point/ == "$real"/* || ($point == "$ours"/* && $real == "$point"/*) ]]; then
                echo "something is mounted on $point, so $path was not deleted" >&2
                return 1
            fi
        done </proc/self/mountinfo || return
        rm -rf --one-file-system "$real" || return
    done
}
