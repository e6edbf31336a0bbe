# Asks whether another daemon keeps the time, and from which servers.

: "${container?}"

section other-time-daemon
[ -z "$container" ] && systemctl is-active systemd-timesyncd ntp ntpsec openntpd | grep -x active >/dev/null &&
    timedatectl show --property=NTPSynchronized --value | grep -x yes
section time-servers
sed -snE 's/^NTP=//p; s/^(server|pool)\s+(\S+).*/\2/p' \
    /etc/systemd/timesyncd.conf /etc/systemd/timesyncd.conf.d/*.conf /etc/ntp.conf /etc/ntpsec/ntp.conf
