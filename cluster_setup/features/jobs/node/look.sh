# Prints the ports that `listening` finds, and what each running job has claimed in `all_claims`.
: "${all_claims:?}"

! command -v ss >/dev/null || listening # A bare node may lack it, and gets no job.
for job in "$all_claims"/*; do
    # The job may end at any moment.
    [ ! -e "$job" ] || flock --nonblock --shared "$job" true || { echo job 0 && cat "$job" 2>/dev/null; } || true
done
