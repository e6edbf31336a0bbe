# Prints what sshd or ssh would refuse about `home`, its .ssh, and the authorized_keys and `keys` in there.
# It runs as the user.
#
#   link=PATH     a user's link leads to a directory that is not this user's
#   foreign=PATH  it belongs to someone else, and not to root in a way that can be mended
#   unfit=PATH    a key is not a regular file
#   home=root     the home belongs to root
#   wrong=PATH    something else has the wrong owner or mode

: "${home:?}" "${keys:?}"

[ -d "$home/" ] || exit 0
if [ ! -O "$home/" ]; then
    way=${home%/}
    while [[ $way == /?* ]]; do
        [ ! -L "$way" ] || find "$way" -maxdepth 0 ! -uid 0 -printf 'link=%p\n'
        way=${way%/*}
    done
    owner=$(stat -Lc %u "$home/")
    if [ "$owner" = 0 ]; then echo home=root; else echo "foreign=$home"; fi
    exit
fi

ssh=$home/.ssh
[ ! -L "$ssh" ] || [ -O "$ssh" ] || [ "$EUID" = 0 ] || { echo "link=$ssh"; exit; }
set -- "$home/."
[ ! -e "$ssh" ] || set -- "$@" "$ssh"
[ ! -e "$ssh/authorized_keys" ] || set -- "$@" "$ssh/authorized_keys"
for key in $keys; do
    [ -e "$ssh/$key" ] || continue
    [ -f "$ssh/$key" ] || echo "unfit=$ssh/$key"
    set -- "$@" "$ssh/$key"
done
find "$@" -maxdepth 0 ! -type l \( \
    ! -uid "$EUID" \( ! -uid 0 -o -type d ! -readable \) -printf 'foreign=%p\n' -o \
    \( ! -uid "$EUID" -o -perm /022 -o -name 'id_*' -perm /077 \) -printf 'wrong=%p\n' \)
