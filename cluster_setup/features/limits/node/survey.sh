# Asks for the highest limits on locked memory and open files that the node can grant.

section hard-limits
if prlimit --memlock=unlimited true; then
    echo unlimited
    first_line /proc/sys/fs/nr_open
else
    prlimit --pid 1 --memlock --nofile --output HARD --noheadings
fi

