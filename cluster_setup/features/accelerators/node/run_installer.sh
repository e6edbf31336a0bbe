# Runs the function run_installer, which installs $file, in an empty directory under cache that is also its TMPDIR.
#
# /tmp may be small, or mounted noexec. The lock waits out the installer of an interrupted run.

: "${cache:?}" "${file:?}"
exec 2>&1
exec 9>"$cache/install.lock"
flock 9
export TMPDIR=$cache/install.tmp
remove_tree "$TMPDIR"
mkdir "$TMPDIR"
trap 'remove_tree "$TMPDIR"' EXIT
(cd "$TMPDIR" || exit; run_installer) 9>&-
