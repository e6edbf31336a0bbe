"""Set root's password, from a hash or from plain text."""

from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.shell import sh


def root_password_hash(hashed: str) -> Resource:
    return Ensure(
        "set root's password",
        test=sh('[ "$(getent shadow root | cut -d: -f2)" = {hashed} ]', hashed=hashed),
        fix=sh("printf 'root:%s\\n' {hashed} | chpasswd --encrypted", hashed=hashed),
    )


def root_password(password: str) -> Resource:
    matches = 'chomp(my $given = <STDIN>); my $hash = (getpwnam "root")[1]; exit(crypt($given, $hash) ne $hash)'
    return Ensure(
        "set root's password",
        test=sh("printf '%s\\n' {password} | perl -e {matches}", password=password, matches=matches),
        fix=sh("printf 'root:%s\\n' {password} | chpasswd", password=password),
    )
