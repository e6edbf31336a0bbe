# Installs a build of Slurm. It is unpacked whole before any installed file is replaced, so a full disk harms none.
#
# archive, prefix, manifest: the build, where it goes, and the manifest's path there
# listed: a function that prints the files in the current directory's manifest

: "${archive:?}" "${prefix:?}" "${manifest:?}"
staged=$prefix/.cluster-setup.slurm
trap 'remove_tree "$staged"' EXIT
remove_tree "$staged"
mkdir -p "$prefix"
mkdir -m 700 "$staged"
cd "$staged" || exit
tar --no-same-owner -xf "$archive"
sha256sum --check --quiet "$manifest" >&2
files=$(listed)

cd "$prefix" || exit
find "$staged" -mindepth 1 -type d -printf '%P\0' | xargs -0 mkdir -p
echo "$files" | while read -r file; do mv -fT "$staged/$file" "$file"; done
# Slurm complains of the plugins that another version has left. The cache may have its libraries, too.
[ ! -f "$manifest" ] || listed | while read -r file; do
    [[ $'\n'$files$'\n' == *$'\n'"$file"$'\n'* ]] || rm -f "./$file"
done
mv -fT "$staged/$manifest" "$manifest"
[ ! -e /sys/fs/selinux/enforce ] || printf '%s\n' "$files" "$manifest" | xargs restorecon
