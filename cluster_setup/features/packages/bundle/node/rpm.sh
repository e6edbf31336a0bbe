# Prints what rpm has installed, and dnf's or yum's sources with their keys. It follows sections.sh.
#
# description is rpm's query format for a package. Options and variables that are not named here may be passwords.

: "${description:?}"
section installed
rpm --query --all --queryformat "$description" | sed -E '/^file /{ /bin\/|^file \/etc\//!d; }'

set -- /dev/null
for file in /etc/dnf/dnf.conf /etc/yum.conf /etc/yum.repos.d/*.repo; do
    [ -f "$file" ] || continue
    set -- "$@" "$file"
    section file "$file"
    awk '/^[^ \t#;]/ { on = /^(\[|(baseurl|mirrorlist|metalink|enabled|priority|gpgcheck|gpgkey)[ \t]*=)/ }
        on && !/^[ \t]*[#;]/' "$file" | no_logins
done
for name in releasever contentdir sigcontentdir stream infra rltype; do
    for file in "/etc/yum/vars/$name" "/etc/dnf/vars/$name"; do
        if [ -f "$file" ]; then section variable "$name"; cat "$file"; fi
    done
done
{
    printf '%s\n' /etc/pki/rpm-gpg/*
    sed 's/#.*//' "$@" | matches -oE 'file://[^,[:space:]]+' | cut -c8-
} | while read -r key; do
    if grep -qse '-BEGIN PGP PUBLIC KEY' "$key"; then echo "$key"; fi
done | keys
