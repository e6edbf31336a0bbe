# Succeeds if url can be downloaded. The function apt_helper runs apt's own downloader, which even a bare node has.
#
# certificates is the node's own file of them.

: "${scratch:?}" "${url:?}" "${certificates:?}"
# apt downloads as _apt where that user exists, and else as root. Nobody else may put a link in its way.
mkdir -m 700 "$scratch/in"
chown _apt "$scratch/in" 2>/dev/null || true

# What arrives is thrown away, so a node that has yet to get any certificates may go without.
set -- -o Acquire::Retries=0
[ -e "${SSL_CERT_FILE:-$certificates}" ] || set -- "$@" -o Acquire::https::Verify-Peer=false
# The size limit ends the download once it has begun, so its status says nothing.
(ulimit -c 0 && ulimit -f 64 && apt_helper "$@" download-file "$url" "$scratch/in/file") >/dev/null || true
[ "$(find "$scratch/in" -type f -size +0)" ]
