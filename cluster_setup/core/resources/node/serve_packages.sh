# Starts a server on `address` and `port`, for at most `limit` seconds, and prints its process ID.
# To whoever sends it the line `token`, it sends the `files`, one after the other.

: "${address:?}" "${port:?}" "${token:?}" "${files:?}" "${limit:?}"

export token files
# shellcheck disable=SC2016 # For the inner shell.
send='read -r -t 20 said && [ "$said" = "$token" ] && exec cat $files'
timeout "$limit" systemd-socket-activate --accept --inetd --listen "$address:$port" --setenv token --setenv files \
    /bin/bash -fc "$send" </dev/null >/dev/null 2>&1 3<&- &
until (: <>"/dev/tcp/$address/$port") 2>/dev/null; do
    kill -0 $!
    sleep 0.05
done
echo $!
