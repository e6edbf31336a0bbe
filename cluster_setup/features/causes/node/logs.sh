# Prints what root's programs and the kernel have logged in the last `seconds`. sudo's lines hold whole commands.

: "${seconds:?}"

journalctl --quiet --no-pager --since="-${seconds}s" --lines=400 --output=short-unix _UID=0 + _TRANSPORT=kernel 2>/dev/null |
    cut -d ' ' -f 3- | grep -vE '^(sudo|runuser|su)\[' || true
