# Prints the state of the service `unit` as `name=value` lines. Of two lines with one name, the last counts.
# A daemon that keeps crashing is active for a moment each time that systemd restarts it. So one that has just been
# restarted counts as active only once it has lived for 3 seconds.

: "${unit:?}"

state=$(systemctl show --property=LoadState,ActiveState,UnitFileState,Result,MainPID,NRestarts "$unit")
echo "$state"
pid=0
[[ ! $state =~ MainPID=([0-9]+) ]] || pid=${BASH_REMATCH[1]}
if [[ $pid != 0 && $state =~ NRestarts=[1-9] ]]; then
    age=$(ps -o etimes= -p "$pid") || age=0
    ((age >= 3)) || sleep $((3 - age))
    [ -d "/proc/$pid" ] || echo ActiveState=failed
fi
sed -n 's/^State:\s*/Process=/p' "/proc/$pid/status" 2>/dev/null || true
