# Shows the output of the batch job `id` until it ends, and ends with its status. It comes after submit.sh.
: "${id:?}" "${name:?}" "${directory:?}"

# NFS remembers that a file is not there, until it sees the directory change.
look_for_output() {
    rm -f "$(mktemp "$directory/.cluster-setup.XXXXXX")"
    output=$(find_output)
    is_my_output "$output"
}

# The file is opened anew each time, since NFS shows only then what another node has written.
show() {
    local size
    [ "$shown" != 0 ] || look_for_output || return 0
    size=$(stat -c %s - <"$output") || return 0
    dd if="$output" iflag=nofollow,skip_bytes,count_bytes bs=64K skip="$shown" count=$((size - shown)) status=none || true
    shown=$size
}

trap '' TERM # Whoever stops this also cancels the job, whose last output is still to be shown.
shown=0
echo "Submitted batch job $id, with its output in $(find_output)" >&2
until state=$(squeue --noheader --name="$name" --format=%T) && [ -z "$state" ]; do
    [ "$state" = PENDING ] || show 2>/dev/null
    sleep 1
done
show
[[ $(scontrol --oneliner show job "$id") =~ \ JobState=([A-Z_]+).*\ ExitCode=([0-9]+):([0-9]+) ]] || exit
set -- "${BASH_REMATCH[@]:1}"
[ "$1" != COMPLETED ] || exit 0
echo "Slurm's job $id ended as $1" >&2
exit $(($2 ? $2 : $3 ? 128 + $3 : 1))
