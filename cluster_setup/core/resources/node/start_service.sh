# Starts or restarts the service `unit`, as `action` says, and waits until the function `ready` succeeds.
# If `enable` is set, the service is also started at boot.

: "${unit:?}" "${action:?}" "${enable?}"

systemctl daemon-reload
[ -z "$enable" ] || systemctl enable --quiet "$unit"
systemctl reset-failed "$unit" 2>/dev/null || true
systemctl "$action" "$unit"
end=$(($(date +%s) + 60))
until said=$(ready 2>&1); do
    if ! systemctl is-active --quiet "$unit" || (($(date +%s) >= end)); then
        echo "$said" >&2
        exit 1
    fi
    sleep 0.2
done
