"""What SELinux needs before sshd may read a user's keys. SELinux is never switched off."""

from collections.abc import Iterator

from cluster_setup.core.remote.batch import as_user
from cluster_setup.core.resources.resource import Ensure, Resource, job_user
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.users.homes import home_of


def key_access(context: NodeContext, user: str) -> Iterator[Resource]:
    if not context.facts.selinux:
        return
    home = home_of(context, user)
    ssh = f"{home}/.ssh"
    on_nfs = sh('[ "$(stat -f -c %T {home}/.)" = nfs ]', home=home)
    # The policy has no rule for a home outside /home, so restorecon would not do.
    label = sh("find {ssh} -user {user} -exec chcon -h -t ssh_home_t {} +", ssh=ssh, user=user)
    yield Ensure(
        f"have SELinux let sshd read {user}'s keys",
        test=sh(
            "if {on_nfs}; then getsebool use_nfs_home_dirs | grep ' on$'; "
            "else stat -c %C {ssh} | grep :ssh_home_t:; fi",
            on_nfs=on_nfs,
            ssh=ssh,
        ),
        fix=sh(
            "if {on_nfs}; then setsebool -P use_nfs_home_dirs on; else {label}; fi",
            on_nfs=as_user(user, on_nfs),
            label=as_user(user, label),
        ),
        test_user=user,
        for_user=job_user(user),
    )
