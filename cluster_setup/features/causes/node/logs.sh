# Prints what the daemons and the kernel have logged in the last `seconds`. sudo's and cron's lines hold whole commands.

: "${seconds:?}"

journalctl --quiet --no-pager --since="-${seconds}s" --lines=400 --output=short-unix \
    _UID=0 + _TRANSPORT=kernel + _SYSTEMD_UNIT={munge,slurmctld,slurmdbd,mariadb}.service 2>/dev/null |
    cut -d ' ' -f 3- | grep -vE '^(sudo|runuser|su|CRON|CROND)\[' || true
