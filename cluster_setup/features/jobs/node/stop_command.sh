# Ends what command.sh runs, from outside. It comes after cgroups.sh.

cgroup=$(our_cgroups)
# This tells command.sh not to let go of the children. If it cannot be made, the command has just ended.
if [ "$cgroup" ] && mkdir "$cgroup/stopping" 2>/dev/null; then
    end_members "$cgroup"
    delete_cgroups "$cgroup"
fi
