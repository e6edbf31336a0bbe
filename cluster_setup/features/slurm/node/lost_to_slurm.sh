# Names the jobs that Slurm would end or forget, if slurm.conf were replaced.
# `new` has the first word of the new file's lines that begin with one of `keys`, a pattern.

: "${keys:?}" "${new?}"
path=/etc/slurm/slurm.conf
[ -e "$path" ] || exit 0
old=$(grep -ioE "^($keys)=\S+" "$path") || exit 0

# list_jobs FILTER [WHERE]. A controller that does not answer must not keep us from mending its configuration.
list_jobs() {
    timeout $((5 * PACE)) squeue --noheader --all "$1" --format="Slurm job %A of %u${2:+ $2}" 2>/dev/null || true
}

parameters() { printf '%s\n' "$1" | sed -E '/^(NodeName|PartitionName)=/Id' | sort; }

if [ "$(parameters "$old")" != "$(parameters "$new")" ]; then list_jobs --states=running,suspended; fi
# The new lines come first, marked with a plus.
{ printf '%s\n' "$new" | sed 's/^/+/'; printf '%s\n' "$old"; } |
    awk 'sub(/^\+/, "") { kept[$0]; next } !($0 in kept)' | while IFS='=' read -r kind name; do
    case $kind in
    NodeName) list_jobs --nodelist="$name" "on the dropped node $name" ;;
    PartitionName) list_jobs --partition="$name" "in the dropped partition $name" ;;
    esac
done
