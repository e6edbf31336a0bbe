# Runs conda's installer.
#
# installer, prefix: its path, and where it installs
# unfinished: a file that exists until it has succeeded

: "${installer:?}" "${prefix:?}" "${unfinished:?}"
mkdir -p "$prefix"
# The lock waits out an interrupted run's installer.
exec 9<"$prefix"
flock 9
remove_tree "$prefix"/.cluster-setup.??????
touch "$unfinished"

# It runs libraries from the temporary directory, and /tmp may be mounted noexec.
scratch=$(mktemp -d "$prefix/.cluster-setup.XXXXXX")
trap 'remove_tree "$scratch"' EXIT
HOME=$scratch TMPDIR=$scratch TMP=$scratch bash "$installer" -b -u -p "$prefix" 2>&1
HOME=$scratch "$prefix/bin/conda" --version 2>&1
rm "$unfinished"
