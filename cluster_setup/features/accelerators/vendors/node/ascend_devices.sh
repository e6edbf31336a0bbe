# Prints npu-smi's table, and ends with its status. The health check runs this too, in sh.
#
# On A3, whose chips have a Phy-ID, each is then asked for its place in the super pod.

status=0
table=$(timeout $((20 * PACE)) npu-smi info 2>&1) || status=$?
printf '%s\n' "$table"
case $table in *Phy-ID*)
    printf '%s\n' "$table" | tr -d '|' |
        awk '/Process id/ { done = 1 } !done && $1 ~ /^[0-9]+$/ { if (n++ % 2) print card, $1; card = $1 }' | {
        while read -r card chip; do
            # shellcheck disable=SC2046 # Splitting puts the answer on one line.
            echo "pod $card $chip" $(timeout $((10 * PACE)) npu-smi info -t spod-info -i "$card" -c "$chip" 2>&1) &
        done
        wait
    } ;;
esac
exit "$status"
