"""A user's own SSH key. It is made on the node, by the user, and never replaced."""

from shlex import quote

from cluster_setup.engine.batch import becoming
from cluster_setup.resources.resource import Ensure, Resource
from cluster_setup.shell import Shell, sh

USUAL_KEY = "id_ed25519"
SPARE_KEY = "id_ed25519_cluster"
"""Made when the usual key exists but cannot be used unattended, because it has a passphrase."""


def public_key_script(user: str) -> Shell:
    """Shell text that prints the name and the public half of the first usable key, or fails. Run it as the user."""
    return sh(
        """( cd ~{user}/.ssh || exit
        for name in {names}; do
            [ -f "$name" ] && key=$(ssh-keygen -y -P '' -f "$name") && echo "$name $key" && exit
        done; false ) 2>/dev/null""",
        user=user,
        names=(USUAL_KEY, SPARE_KEY),
    )


def ssh_key(user: str, home: str) -> Resource:
    usable = public_key_script(user)
    return Ensure(
        f"make an SSH key for {user}",
        test=usable,
        # Linking fails if the name is taken, so nodes that share the home cannot overwrite each other's key.
        fix=f"""umask 077; mkdir -p {quote(home)}/.ssh; cd {quote(home)}/.ssh
            new=$(mktemp -d .new.XXXXXX); trap 'rm -r "$new"' EXIT
            ssh-keygen -q -t ed25519 -N '' -f "$new/key"
            for name in {USUAL_KEY} {SPARE_KEY}; do
                if ln "$new/key" $name 2>/dev/null; then mv -f "$new/key.pub" $name.pub; fi
                if {usable}; then break; fi
            done""",
        user=user,
    )


def ssh_permissions(user: str, home: str) -> Resource:
    """What sshd and ssh insist on before they use a key."""
    ssh, owner = f"{quote(home)}/.ssh", quote(user)
    shared, private = f"{quote(home)}/. {ssh} {ssh}/authorized_keys", f"{ssh}/{USUAL_KEY} {ssh}/{SPARE_KEY}"
    as_user = becoming(user)
    tests = f"! -user {owner} -o -perm /022 -o -name '{USUAL_KEY}*' -perm /077"
    wrong = rf"find {shared} {private} -maxdepth 0 ! -type l \( {tests} \)"
    return Ensure(
        f"correct the owner and mode of {user}'s home and SSH files",
        # Root sees what the user is locked out of, and the user what is on a share that squashes root.
        test=f"""[ -z "$(exec 2>/dev/null; {wrong}; [ -x {quote(home)}/.ssh ] || {as_user} sh -c {quote(wrong)})" ]""",
        # The user controls these names. So root follows no link among them, and leaves the modes to the user.
        fix=f"""[ "$(stat -Lc %U {quote(home)})" = {owner} ] || chown {owner} {quote(home)}
            if cd {quote(home)} 2>/dev/null && [ -d .ssh ] && [ ! -L .ssh ]; then
                find .ssh -maxdepth 1 ! -user {owner} \\( -name .ssh -o -links 1 \\( -name authorized_keys \
                    -o -name {USUAL_KEY} -o -name {SPARE_KEY} \\) \\) -execdir chown -h {owner} {{}} + || true
            fi
            {as_user} chmod -f go-w {shared} || true
            {as_user} chmod -f go= {private} || true""",
    )
