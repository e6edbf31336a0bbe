# Installs a folder in an environment with `pip install --editable`.
#
# env, folder: their paths
# pins: the versions that pip is to keep to, if any
# pip_install: a function that runs pip through `as_owner`, with more arguments
#
# The folder's owner builds it, as root may be squashed there. Root never looks into what the owner can write: it is
# handed an archive, and takes only plain files and directories from that.

: "${env:?}" "${folder:?}" "${pins?}"
owner=$(stat -Lc %u:%g "$folder")
way=$folder
while [ "${owner%:*}" = 0 ] && [ "$way" ]; do
    if [ -L "$way" ] && [ "$(stat -c %u "$way")" != 0 ]; then
        echo "$way is a user's link, and leads to a folder of root's. Give \`editable\` the folder's own path." >&2
        exit 1
    fi
    way=${way%/*}
done

site=$(cd "$env" && printf '%s\n' lib/python*/site-packages | sort -V | tail -n 1)
work=$(mktemp -d /var/tmp/.cluster-setup.XXXXXX)
trap 'remove_tree "$work"' EXIT
theirs=$work/theirs ours=$work/ours

as_owner() {
    setpriv --reuid="${owner%:*}" --regid="${owner#*:}" --groups="${owner#*:}" \
        env HOME="$theirs" TMPDIR="$theirs" PYTHONPATH="$theirs/$site${PYTHONPATH:+:$PYTHONPATH}" "$@" 9>&-
}

mkdir -m 700 "$theirs" "$ours"
chown "$owner" "$theirs"
printf '%s\n' "$pins" >"$work/pins.txt"
chmod 711 "$work"
cd /
as_owner mkdir -p "$theirs/$site" "$theirs/bin"
pip_install -c "$work/pins.txt" --prefix "$theirs" --editable "$folder"

as_owner tar -C "$theirs" -cf - lib bin | tar -C "$ours" --no-same-owner --no-same-permissions -xf -
odd=$(find "$ours" ! -type f ! -type d -printf '%P ')
if [ "$odd" ]; then
    echo "The build of $folder made links or special files, which root does not install: $odd" >&2
    exit 1
fi
[ ! -f "$env/$site/easy-install.pth" ] || cat "$env/$site/easy-install.pth" >>"$ours/$site/easy-install.pth"
cp -R --remove-destination "$ours/lib" "$ours/bin" "$env"
