# Mounts what fstab has for `path`. If `again` is set, what is mounted there now is unmounted first.

: "${path:?}" "${again?}"

unit=$(systemd-escape --path "$path")
[ -z "$again" ] || systemctl stop "$unit.mount"
systemctl daemon-reload
systemctl reset-failed "$unit.mount" "$unit.automount" 2>/dev/null || true
systemctl start "$unit.automount" 2>/dev/null || true # An entry of the administrator's may have none.
if ! systemctl start "$unit.mount" && ! systemctl start "$unit.mount"; then
    journalctl --unit "$unit.mount" --lines 6 --output cat >&2
    exit 1
fi
