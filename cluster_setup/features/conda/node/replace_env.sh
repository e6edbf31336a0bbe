# Builds or copies a conda environment, and keeps the old one until the new one is whole.
#
# env, record: the environment's directory, and its record
# request: the digest that the record is to have
# scratch, sources: directories of ours to delete at the end, if any
# fingerprint: a function that prints the fingerprint of the environment in a directory
# prepare: a function for all that can be done while the old environment is in its place. It may use $TMPDIR.
# create: a function that then makes "$env". An environment cannot be built anywhere else.
#
# The old environment waits in "$old", beside the others, so that it leaves and returns by a rename. For as long as
# "$old" is there, what lies in "$env" is unfinished. So after a kill, the next run knows which of the two to keep.

: "${env:?}" "${record:?}" "${request:?}" "${sources?}" "${scratch=}"
work=${env%/*}/.cluster-setup/${env##*/}
old=$work/old discarded=$work/discarded
old_record=${record%/*}/.${record##*/}.before draft=${record%/*}/.${record##*/}.draft

exists() { [ -e "$1" ] || [ -L "$1" ]; }

refuse_mounts() {
    local real point
    real=$(readlink -e "${env%/*}")/${env##*/}
    while read -r _ _ _ _ point _; do
        printf -v point %b "${point//\\/\\0}"
        [[ $point/ == "$real"/* ]] || continue
        echo "$env cannot be replaced while something is mounted on $point. Unmount that first." >&2
        return 1
    done </proc/self/mountinfo
}

# This and `settle` check each command, since they are called where errors do not stop the shell.
put_back() {
    if exists "$env"; then
        remove_tree "$discarded" && mv -T "$env" "$discarded" || return
    fi
    mv -T "$old" "$env" || return
    [ ! -e "$old_record" ] || mv -T "$old_record" "$record"
}

settle() {
    if exists "$old" && ! put_back; then
        ! exists "$old" || echo "The old environment could not be put back. It waits in $old for the next run." >&2
        return 1
    fi
    rmdir "$env" 2>/dev/null || true
    rm -f "$old_record" "$draft" && remove_tree "$work"
}

finish() {
    local status=$?
    trap '' TERM HUP PIPE
    settle || status=1
    remove_tree ${scratch:+"$scratch"} ${sources:+"$sources"} || status=1
    exit "$status"
}

trap finish EXIT
trap 'exit 1' TERM HUP PIPE
settle
refuse_mounts

export TMPDIR=$work/tmp
mkdir -p "$work"
mkdir -m 700 "$TMPDIR"
exists "$env" || mkdir "$env"
prepare

{ [ ! -e "$record" ] || cat "$record"; } >"$old_record"
echo unfinished >"$draft"
mv -T "$env" "$old"
mv -T "$draft" "$record"
create

contents=$(fingerprint "$env")
echo "$request $contents" >"$draft"
sync -f "$env" "$draft" 2>/dev/null || sync
mv -T "$old" "$discarded"
mv -T "$draft" "$record" || { mv -T "$discarded" "$old"; exit 1; }

# What a killed build of an earlier release has left.
for each in "$record.old" "$record.tmp"; do
    [ ! -d "$each" ] || remove_tree "$each"
done
