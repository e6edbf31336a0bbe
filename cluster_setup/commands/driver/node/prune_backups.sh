# Deletes the runs in `backups` but for the last `kept`, and the first, which has the machine's own files.

set -- "${backups:?}"/[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]-[0-9][0-9][0-9][0-9][0-9][0-9].[0-9]*
shift
while [ $# -gt "${kept:?}" ]; do
    remove_tree "$1"
    shift
done
