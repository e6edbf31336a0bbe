# For the file system of each of the `paths`, prints its state, its free kilobytes and where it is mounted.
# The state is read-only, blocks or inodes for what it lacks, or else fine. A path need not exist yet.

printf '%s\n' "${paths:?}" | while IFS= read -r path; do
    until [ -e "$path" ]; do path=$(dirname "$path"); done
    said=$(df --block-size=1K --output=avail,itotal,iavail,target "$path" | sed 1d) || continue
    printf '%s\n' "$said" | {
        read -r free inodes free_inodes mount
        if [[ ,$(findmnt --noheadings --output OPTIONS --target "$path" | sed -n '$p'), == *,ro,* ]]; then
            state=read-only
        elif [ "$free" -lt 64 ]; then
            state=blocks
        elif [[ $inodes == [1-9]* && $free_inodes -lt 8 ]]; then # btrfs has no fixed number of them.
            state=inodes
        else
            state=fine
        fi
        printf '%s\n' "$state $free $mount"
    }
done
