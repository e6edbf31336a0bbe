# Runs $file, Huawei's installer of part (driver or firmware), and writes the file owed if a reboot is needed.
#
# root is where the Ascend stack lies. owner, if given, is the account that a first installation is for.

: "${file:?}" "${root:?}" "${part:?}" "${owner?}" "${owed:?}" "${TMPDIR:?}"
if [ -e "$root/$part/version.info" ]; then
    set -- --upgrade
else
    set -- --full ${owner:+"--install-username=$owner" "--install-usergroup=$owner"}
fi
status=0
bash "$file" --nox11 "$@" --quiet >"$TMPDIR/log" || status=$?
cat "$TMPDIR/log"
# Huawei's own deployer takes status 2 for success. The version that is left decides.
[ "$status" = 0 ] || [ "$status" = 2 ] || exit "$status"
if grep -qi reboot "$TMPDIR/log" || ! timeout $((20 * PACE)) npu-smi info >/dev/null; then
    mkdir -p "${owed%/*}"
    echo "the new Ascend $part is not in use yet" >"$owed"
fi
