#!/bin/bash
# as/rank COMMAND... or as/launcher COMMAND...: has the job's guard put this process in the job's cgroup, which only
# root can do, and then becomes COMMAND. The guard answers with a link if it did, and with a plain file if it failed.
set -euo pipefail
role=${0##*/} directory=${0%/as/*}
answer=$directory/answers/$role.$$

[ ! -p "$directory/door" ] || echo "$role $$" 1<>"$directory/door"
while [ -p "$directory/door" ] && [ ! -L "$answer" ] && [ ! -e "$answer" ] && ((SECONDS < 120)); do sleep 0.02; done
[ -p "$directory/door" ] || exit 143 # The job is being stopped.
if [ ! -L "$answer" ]; then
    echo "A $role on $HOSTNAME could not be put in its job's cgroup. See whether /var is full there." >&2
    exit 1
fi
export CLUSTER_SETUP_JOB=${directory##*/}
exec "$@"
