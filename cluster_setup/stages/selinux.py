"""What SELinux needs before sshd may read a user's keys. It is never switched off."""

from collections.abc import Iterator
from shlex import quote

from cluster_setup.resources.resource import Ensure, Resource
from cluster_setup.stages.stage import View


def key_access(view: View, user: str) -> Iterator[Resource]:
    if not view.facts.selinux:
        return
    ssh = quote(f"{view.home(user)}/.ssh")
    on_nfs = f'[ "$(stat -f -c %T {quote(view.home(user))}/.)" = nfs ]'
    yield Ensure(
        f"have SELinux let sshd read {user}'s keys",
        test=f"if {on_nfs}; then getsebool use_nfs_home_dirs | grep ' on$'; "
        f"else stat -c %C {ssh} | grep :ssh_home_t:; fi",
        # The policy has no rule for a home outside /home, so restorecon would not do.
        fix=f"if {on_nfs}; then setsebool -P use_nfs_home_dirs on; else chcon -hRP -t ssh_home_t {ssh}; fi",
    )
