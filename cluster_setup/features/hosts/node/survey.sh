# Asks for the host name's domain, and whether cloud-init is there.

: "${hostname?}"

section fqdn; sed 's/#.*//' /etc/hosts | grep -oiE "\s$hostname\.[a-z0-9.-]+"
section cloud-init; [ -d /etc/cloud/cloud.cfg.d ] && echo yes
