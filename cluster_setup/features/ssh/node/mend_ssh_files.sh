# Gives `home`, its .ssh, and the authorized_keys and `keys` in there the owner and modes that sshd and ssh demand.
#
# It runs as the user, who controls these names. So what root owns there is not given away: it is set aside as
# NAME.before-cluster-setup, and the user's own copy of what she can read takes its place.

: "${home:?}" "${keys:?}"

take_over() {
    [ -e "$1" ] && [ ! -L "$1" ] && [ ! -O "$1" ] || return 0
    new=$(mktemp -d "$PWD/.cluster-setup.XXXXXX")
    if [ -d "$1" ]; then
        mkdir "$new/copy"
        find "$1" -mindepth 1 -maxdepth 1 -readable -exec cp -R --target-directory "$new/copy" {} +
    elif [ -f "$1" ] && [ -r "$1" ]; then
        cp "$1" "$new/copy"
    fi
    if [ ! -O "$1" ]; then # Unless another node that has the same home was quicker.
        mv -T --backup=numbered "$1" "$1.before-cluster-setup"
        [ ! -e "$new/copy" ] || mv -T "$new/copy" "$1" || { mv -T "$1.before-cluster-setup" "$1"; exit 1; }
    fi
    remove_tree "$new"
}

restrict() { [ ! -O "$2" ] || chmod "$1" "$2"; }

umask 077
new=
trap '[ -z "$new" ] || remove_tree "$new"' EXIT
cd "$home" || exit
restrict go-w .
take_over .ssh
[ -d .ssh ] || exit 0
restrict go-w .ssh
cd .ssh || exit
take_over authorized_keys
restrict go-w authorized_keys
for key in $keys; do
    take_over "$key"
    restrict go= "$key"
done
