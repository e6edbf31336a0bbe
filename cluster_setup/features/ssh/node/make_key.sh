# Makes an SSH key in `home`, under the first of `names` that is free, unless the function `usable` finds one by then.
# It runs as the user.

: "${home:?}" "${names:?}"

umask 077
mkdir -p "$home/.ssh"
cd "$home/.ssh" || exit
new=$(mktemp -d .cluster-setup.XXXXXX)
trap 'rm -f "$new/key" "$new/key.pub"; rmdir "$new"' EXIT
ssh-keygen -q -t ed25519 -N '' -f "$new/key"
for name in $names; do
    # Linking fails if the name is taken, so nodes that share the home cannot overwrite each other's key.
    if ln -T "$new/key" "$name" 2>/dev/null; then mv -fT "$new/key.pub" "$name.pub"; fi
    if usable; then break; fi
done
