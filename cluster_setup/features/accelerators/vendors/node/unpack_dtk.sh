# Unpacks $file, the archive of a DTK release, beside link, and points link at it. Older releases stay.
#
# version names the folder, if the archive calls it just dtk.

: "${file:?}" "${link:?}" "${version:?}"
if [ -e "$link" ] && [ ! -L "$link" ]; then
    echo "$link is a directory. Rename it to dtk-VERSION."
    exit 1
fi
home=${link%/*}
new=$home/.cluster-setup.dtk
mkdir -p "$home"
remove_tree "$new"
mkdir "$new"
trap 'remove_tree "$new"' EXIT
tar --no-same-owner -xf "$file" -C "$new"

set -- "$new"/*
if [ $# != 1 ] || [ ! -f "$1/env.sh" ]; then
    echo 'The archive is not one folder with an env.sh in it.'
    exit 1
fi
release=$home/${1##*/}
[ "$release" != "$link" ] || release=$link-$version
[ ! -e "$release" ] || [ -f "$release/env.sh" ] || mv -T "$release" "$release.damaged.$(date +%s)"
[ -e "$release" ] || mv -T "$1" "$release"
ln -s "$release" "$new/.link"
mv -T "$new/.link" "$link"
