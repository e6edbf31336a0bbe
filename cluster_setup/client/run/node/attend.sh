# Starts the function `launch`, and relays its output until it ends or our own input does. Then it calls `at_exit`.
# The output passes through files that have no name, so a reader who is slow or gone holds up no job.
# It makes the file `end` for the launch, beside them, before another user can learn that name from the job's.
: "${end:?}"

relay() {
    cat <&5
    cat <&7 >&2
}

(umask 077 && set -C && : >"$end")
output=$(mktemp "$end.XXXXXX")
errors=$(mktemp "$end.XXXXXX")
# shellcheck disable=SC2094 # Each is written at one descriptor, and read at another.
exec 4>>"$output" 5<"$output" 6>>"$errors" 7<"$errors"
rm "$output" "$errors"

trap at_exit EXIT
launch </dev/null >&4 2>&6 4>&- 5<&- 6>&- 7<&- &
while kill -0 $! 2>/dev/null; do
    relay
    for _ in 1 2 3 4 5; do # Relaying starts programs, while looking for the end does not.
        kill -0 $! 2>/dev/null || break
        read -rt 0.02 _ || (($? > 128))
    done
done
relay
