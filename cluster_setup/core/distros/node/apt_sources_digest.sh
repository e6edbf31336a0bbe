# Prints a digest of all that apt's plan depends on, or fails if no digest can stand for that.
#
# The function apt_get runs apt-get with its lists in $scratch. Only the sources' Release files are fetched.

: "${scratch:?}"
mkdir -p "$scratch/lists/partial"

# A source in the node's own files may have no checksums.
if grep -rqsE '^[^#]*[[:space:]](file|copy|cdrom):' /etc/apt/sources.list /etc/apt/sources.list.d; then exit 1; fi
said=$(apt_get -o Acquire::Retries=0 -o Acquire::IndexTargets::deb::Packages::DefaultEnabled=false \
    -o Acquire::Languages=none update 2>&1)
[ -z "$said" ] || exit 1
{
    dpkg --print-foreign-architectures
    cat "$scratch"/lists/*Release /var/lib/dpkg/status
    find -L /etc/apt -type f -exec sha256sum {} + | sort
} | sha256sum
