# Runs the command line `step`, and prints its output with the system calls that it makes, if there is an strace.

: "${step:?}"

set -- sh -c "$step"
! strace -e trace=none true 2>/dev/null || set -- strace -f -qq -s 0 -e trace=file,network,process,ipc,memory,write "$@"
timeout -k 2 20 "$@" </dev/null 2>&1 | tail -c 2000000
