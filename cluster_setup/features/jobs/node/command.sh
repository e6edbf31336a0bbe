# Runs the command of `exec`, and ends it with all its children if it is stopped. It comes after cgroups.sh.
#
# `log_in` runs the command, once its login has written its PID to descriptor 3 and read a line from descriptor 4.
# Only then can it be held, since logging in may move it to another cgroup. The output comes between a line with `mark`
# and one with `mark` and the status. With `patience`, the end of the input or so many seconds of silence stop it.
# A daemon that it leaves lives on only once the line `done` has come: a lost connection may be what ended the command.
: "${mark:?}" "${user:?}" "${patience?}"

finish() {
    set +e # Keep going: whichever step fails, the others must still end the command.
    trap '' HUP PIPE USR1
    signal TERM "$watcher"
    cgroups=$(our_cgroups)
    # Without a cgroup, `timeout` passes the signal on to its process group.
    [ "$status$cgroups" ] || signal TERM "${pid:-$login}"
    if [[ $is_done && ! -d $cgroups/stopping ]]; then
        for pid in $(members "$cgroups"); do let_go "$pid"; done
    else
        end_members "$cgroups"
    fi
    delete_cgroups "$cgroups"
}

watch() {
    trap '' HUP
    while read -r -t "$patience" word; do [ "$word" != "done" ] || return 0; done
    kill -s USR1 $$
    return 1
}

status='' watcher='' pid='' login='' is_done=''
trap 'exit 1' HUP PIPE USR1
trap finish EXIT
echo "$mark"
if [ "$patience" ]; then
    watch <&0 >/dev/null 2>&1 &
    watcher=$!
fi

exec 5>&1
# It waits for a first line, since bash forgets a coprocess that has ended.
coproc { read -r _ && log_in 3>&1 4<&0 </dev/null >&5 2>&5 5>&-; }
login=$!
exec 6<&"${COPROC[0]}" 7>&"${COPROC[1]}"
echo >&7
if read -r claimed <&6; then
    # The user's profile may have written that, so root takes only a process of that user's.
    if [[ $claimed =~ ^[1-9][0-9]*$ && $(awk '$1 == "Uid:" { print $2 }' "/proc/$claimed/status") == "$(id -u "$user")" ]]
    then
        pid=$claimed
        hold "$pid" 2>/dev/null || true # A node that is too unwell for a cgroup must still run the command.
    fi
    echo >&7
fi
wait "$login" && status=0 || status=$?
[[ $status != 124 && $status != 137 ]] || end_members "$(our_cgroups)" # Its time was up.
printf '%s %03d\n' "$mark" "$status"
[ -z "$watcher" ] || wait "$watcher"
watcher='' is_done=yes
