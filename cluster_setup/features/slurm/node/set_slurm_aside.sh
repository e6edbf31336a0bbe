# Copies the directory `source` to `target`, and only then deletes `spent`, a file in it that our lines cannot be added to.
#
# `target` appears whole or not at all, and an earlier one is kept under a numbered name. Links to files are saved as
# files, since provisioning writes through them.

: "${source:?}" "${target:?}" "${spent:?}"

new=$(mktemp -d "${target%/*}/.cluster-setup.XXXXXX")
trap 'remove_tree "$new"' EXIT
cp -aT "$source/" "$new/copy"
for file in "$source"/*; do
    [ ! -L "$file" ] || [ ! -f "$file" ] || cp -pL --remove-destination "$file" "$new/copy/"
done
find "$new/copy" -type f -exec sync {} +
mv -T --backup=numbered "$new/copy" "$target"
rm -f "$spent"
