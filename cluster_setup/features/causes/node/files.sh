# Defines `files KIND PATH... [TEST...]`, which prints an item for each file that `find` finds with these arguments.
# Its value has the file's mode, owner and type, and a link's target or a digest of its content.

files() {
    local kind=$1
    shift
    {
        find "$@" -type f -size -50M -exec cksum {} + | sed -E 's/^([0-9]+) ([0-9]+) /sum\t\1-\2\t/'
        find "$@" -printf 'found\t%m %u:%g %y\t%p\t%l\t%C@\n'
    } | awk -F '\t' -v kind="$kind" '
        $1 == "sum" { sums[$3] = $2 }
        $1 == "found" { print kind "\t" $3 "\t" $2 ($4 sums[$3] == "" ? "" : " " $4 sums[$3]) "\t" int($5) }'
}
