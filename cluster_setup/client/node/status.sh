# Prints the sections that `parse_status` reads. The function `states` lists the nodes, if there is a `slurm`.
# The function `alerts` asks Prometheus.
: "${slurm?}" "${shares:?}"

if [ "$slurm" ]; then
    section states
    states
    section sizes
    sinfo --noheader --all --Node --format='%N %C %G'
    section holders
    scontrol --all --details show jobs | tr -d '\036'
fi
section alerts
alerts
index=0
printf '%s\n' "$shares" | while IFS= read -r share; do
    section "share $index"
    index=$((index + 1))
    { timeout -s KILL 2 df --block-size=1 --output=size,used,avail "$share/." 2>/dev/null || true; } | sed 1d
done
