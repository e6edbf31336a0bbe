# Prints the state of the system: a line for each item, with its kind, name, value and change time between tabs.
# The function `files KIND PATH...` does so for files, and `packages` prints each one's name, version and time.
# Nothing that can be a secret is printed, other than as a digest. Counters, which always differ, are left out.

as_items() { awk -v kind="$1" '{ $1 = $1 } NF { print kind "\t" $0 "\tpresent" }'; }

files file /etc /run/systemd/system /run/systemd/system.control /usr/local/bin /usr/local/sbin -xdev \
    ! -name '*-' ! -name '*.cache' ! -name adjtime ! -name '.pwd.lock' ! -name 'session-*' \
    ! -path '/etc/ssl/certs/*' ! -path '*cluster-setup*' ! -path '/etc/rc?.d/*'
find / /tmp /var /var/{tmp,lib,log,spool} /var/{lib,log}/{slurm,munge} /var/lib/slurm/* /run /run/{munge,sshd} /run/nologin \
    /usr /usr/{bin,lib,local} /dev/{shm,pts,null,zero,full,random,urandom,tty,ptmx} -maxdepth 0 \
    -printf 'file\t%p\t%m %u:%g %y\n'
lsattr -d /etc /etc/{passwd,hosts} /tmp /var/lib/slurm/* /var/log/slurm/* /var/log/munge/* |
    awk '$1 ~ /[ia]/ { print "attribute\t" $2 "\t" ($1 ~ /i/ ? "immutable" : "append-only") }'
packages | sed 's/^/package\t/'

printf 'kernel\trelease\t%s\n' "$(uname -r)"
cut -d ' ' -f 1 /proc/modules | as_items module
sysctl --all --pattern '^(kernel|vm|fs|user|net\.(core|ipv4|unix|netfilter))\.|disable_ipv6' |
    grep -vE 'random\.|-(state|nr|negative) |\.(nr|ns_last_pid|hostname|tainted) |conntrack_count|perf_event|(tcp|udp)_mem |quota|_key|secret|sched_domain|\.(veth|docker|br-)' |
    sed 's/\t/ /g; s/ = /\t/; s/^/sysctl\t/'
awk '$2 !~ "^/(run/(user|credentials|netns|docker)|var/lib/(docker|containers|kubelet)|snap)/" {
    gsub(/,(clientaddr|upperdir|workdir|lowerdir|fd|pgrp|pipe_ino|password|username)=[^,]*/, "", $4)
    print "mount\t" $2 "\t" $3 " " $4
}' /proc/mounts
grep -rsH . /sys/fs/cgroup/{,*.slice/,*.slice/*.slice/,system.slice/{slurm,munge,ssh}*/}{pids.max,memory.max,memory.high,cpu.max,cpuset.cpus,cgroup.freeze} |
    grep -vE ':(max|0$)' | sed 's/:/\t/; s/^/cgroup\t/'

ip -oneline link | awk '$2 !~ /^(veth|docker|br-)/ { sub(/[@:].*/, "", $2); print "link\t" $2 "\t" $3 " mtu " $5 }'
{ ip -4 route; ip -4 rule; ip -4 neigh show nud permanent; } | sed 's/ src [0-9.]*//' | as_items route
tc qdisc | grep -E 'netem|tbf|htb|cake' | sed 's/ [0-9a-f]*: / /; s/ refcnt [0-9]*//' | as_items route
{ iptables-save | grep -E '^-A|^:.* DROP'; nft --stateless list ruleset | grep -wE 'drop|reject|dnat|redirect'; } |
    sed 's/ \[[0-9:]*\]//' | as_items firewall
ss -Htlnp | sed -nE 's/^(\S+ +){3}\S*:([0-9]{1,4}|[12][0-9]{4}) .*\(\("([^"]*)".*/listener\t\2\t\3/p'

systemctl list-units --type=service,socket --state=active,failed --plain --no-legend |
    awk '$1 !~ /@|^(run|session|apt|man|logrotate|dpkg|systemd-(hostnamed|timedated|tmpfiles))/ { print "unit\t" $1 "\t" $3 }'
# Users stop their own programs, and keep processors busy, all the time.
ps -eo stat=,pid=,ppid=,uid=,pmem=,etimes=,comm= | awk '$2 != 2 && $3 != 2 && $6 > 5 {
    state = $5 > 80 ? "using most of the memory" : $4 >= 1000 && $4 < 60000 ? "" : $1 ~ /^T/ ? "stopped" : ""
    if (state) print "process\t" $7 "\t" state " (PID " $2 ")"
}'
for daemon in slurmd slurmctld munged sshd; do
    pid=$(pgrep --oldest --parent 1 --exact $daemon) || continue
    prlimit --pid "$pid" --noheadings --raw --output RESOURCE,SOFT | sed "s/ /\t/; s/^/daemon\t$daemon's limit /"
    sed -nE "s/^(Umask|Cpus_allowed_list|Seccomp|NoNewPrivs|CapEff|TracerPid):\s*/daemon\t$daemon's \1\t/p" "/proc/$pid/status"
    awk '$6 ~ /\.so/ && ($7 || $6 !~ "^/(usr/)?lib") && !seen[$6]++ { print "library\t" $6 "\t" ($7 ? "loaded, though deleted" : "loaded") }' "/proc/$pid/maps"
done
