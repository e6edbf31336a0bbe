# Prints what sysfs shows of each InfiniBand and RoCE port. Any of its files may be missing or unreadable.
# A node without ports starts no process for it. The survey collapses white space, so each line ends in a semicolon.

set -- /sys/class/infiniband/*
[ ! -e "$1" ] || (
    cd /sys/class/infiniband || exit
    for device in *; do
        grep -H . "$device/node_type" "$device/parent"
        for port in "$device"/ports/*; do
            grep -H . "$port/state" "$port/phys_state" "$port/rate" "$port/link_layer" "$port/gid_attrs/ndevs/0"
        done
    done
    for verbs in /sys/class/infiniband_verbs/uverbs*; do
        [ -c "/dev/infiniband/${verbs##*/}" ] && read -r device <"$verbs/ibdev" && echo "$device/verbs:yes"
    done
    grep -q ^NCCL_IB_HCA= /etc/nccl.conf && echo nccl:yes
    command -v ofed_info >/dev/null && echo ofed:yes
) | tr '\n' ';'
