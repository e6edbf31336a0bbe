# Prints the local accounts, the IDs from $first to $last that are taken, the directory services, and those that are down.
#
# getent fails alike for an unknown name and a dead server. So root is looked up, first in the service alone, and then
# with the files behind it, which are reached only if the service has given no answer at all.
# Distributions list sss without having configured it, and it answers from its cache, so it is asked in its own way.

: "${first:?}" "${last:?}"

awk -F : -v first="$first" -v last="$last" 'FILENAME == "/etc/passwd" { names = names " " $1 }
    $3 >= first + 0 && $3 <= last + 0 {
        ids = ids " " $3
        if (FILENAME == "/etc/passwd") held[$3] = held[$4] = 1; else if (!held[$3]) lone = lone " " $1 ":" $3
    }
    END { print "local=" names; print "taken=" ids; print "lone=" lone }' /etc/passwd /etc/group

services='' down=''
listed=$(sed -n 's/#.*//; s/^ *passwd://p' /etc/nsswitch.conf)
for each in $listed; do
    case $each in
    ldap | nis | winbind)
        { getent -s "$each" passwd root || ! getent -s "$each [NOTFOUND=return] files" passwd root; } >/dev/null ;;
    sss)
        [ -e /etc/sssd/sssd.conf ] || continue
        systemctl is-active --quiet sssd &&
            ! sssctl domain-list 2>/dev/null | xargs -rn 1 sssctl domain-status --online | grep Offline >/dev/null ;;
    *) continue ;;
    esac || down="$down $each"
    services="$services $each"
done
echo "services=$services"
echo "down=$down"
