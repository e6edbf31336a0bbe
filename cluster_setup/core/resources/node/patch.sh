# Fills the file `new` with the file `path`, as the function `hunks` changes it. Those may be another node's, so it
# fails unless what the filter `ours` prints of the result has the checksum `expected`, and what `theirs` prints is
# as it was.
#
# Lines are counted from the one that starts with `begin`.

: "${path:?}" "${new:?}" "${expected:?}" "${begin?}"

# START END TEXT: prints the lines up to START that are still due, and TEXT in place of those up to END.
hunk() {
    head -n $((above + $1)) "$path" | tail -n +$((printed + 1))
    printf %s "$3"
    printed=$((above + $2))
}

was=$(sha256sum <"$path")
found=$(grep -m 1 -an "^$begin" "$path")
above=$((${found%%:*} - 1)) printed=0
{ hunks; tail -n +$((printed + 1)) "$path"; } >"$new"
[ "$(ours <"$new" | sha256sum)" = "$expected  -" ]
kept=$(theirs <"$path" | sha256sum)
[ "$(theirs <"$new" | sha256sum)" = "$kept" ]
[ "$(sha256sum <"$path")" = "$was" ]
