# Stores a new version of an image, and only then deletes the earlier ones.
#
# images: their directory
# name, file, link: the image's name, its file's, and that of the link by which jobs find it
# scratch: a directory of ours to delete at the end, if any
# write: a function that writes "$new", and may use $TMPDIR

: "${images:?}" "${name:?}" "${file:?}" "${link:?}" "${scratch=}"
mkdir -p "$images"
exec 9<"$images"
flock 9

work=$images/.cluster-setup.work
new=$work/image.${file##*.}
trap 'remove_tree "$work" ${scratch:+"$scratch"}' EXIT
trap 'exit 1' TERM HUP PIPE
remove_tree "$work"
mkdir -m 700 "$work"
export TMPDIR=$work
write 9<&-

[ -s "$new" ] || { echo "The file that was made of the image $name is empty." >&2; exit 1; }
chmod 644 "$new"
sync "$new"
ln -s "$file" "$work/link"
mv -T "$new" "$images/$file"
mv -T "$work/link" "$images/$link"
find "$images" -maxdepth 1 -type f -name "$name@*" ! -name "$file" -delete
