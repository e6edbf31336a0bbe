# Asks which firewall is active.

section firewalld; has firewall-cmd && systemctl is-active --quiet firewalld && echo yes
section ufw; has ufw && grep -x ENABLED=yes /etc/ufw/ufw.conf
