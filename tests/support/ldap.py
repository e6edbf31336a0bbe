"""A real LDAP server on n1, with every node as its client."""

_PACKAGES = ("slapd", "nslcd", "libnss-ldapd", "libpam-ldapd")
_BASE = "dc=lab"
_CONFIG = f"""\
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
pidfile /run/slapd/slapd.pid
database ldif
suffix {_BASE}
directory /var/lib/ldap
"""


def _person(name, uid, gid, homes, shell="/bin/bash"):
    return f"""dn: uid={name},{_BASE}
objectClass: account
objectClass: posixAccount
uid: {name}
cn: {name}
uidNumber: {uid}
gidNumber: {gid}
homeDirectory: {homes}/{name}
loginShell: {shell}
"""


def start(cluster, homes):
    """The group vision has ada as her primary group, and lists bob and a robot that cannot log in. cy is outside it."""
    group = "dn: cn={0},{1}\nobjectClass: posixGroup\ncn: {0}\ngidNumber: {2}\n"
    entries = [
        f"dn: {_BASE}\nobjectClass: domain\ndc: lab\n",
        group.format("vision", _BASE, 7000) + "memberUid: bob\nmemberUid: robot\n",
        group.format("people", _BASE, 7100),
        _person("ada", 7001, 7000, homes),
        _person("bob", 7002, 7100, homes),
        _person("cy", 7003, 7100, homes),
        _person("robot", 7004, 7100, homes, "/usr/sbin/nologin"),
    ]
    ldif = "\n".join(entries)
    # Its usual database opens files with O_DSYNC, which the lab's containers refuse.
    cluster.everywhere("echo slapd slapd/no_configuration boolean true | debconf-set-selections")
    cluster.provision("--only", "packages", inventory=cluster.variant(packages=_PACKAGES, user_groups=[]))
    cluster.sh(
        "n1",
        f"""set -e; rm -rf /etc/ldap/slapd.d; mkdir -p /var/lib/ldap; echo '{_CONFIG}' >/etc/ldap/slapd.conf
        echo '{ldif}' | slapadd -f /etc/ldap/slapd.conf; chown -R openldap: /var/lib/ldap; systemctl restart slapd""",
    )
    client = f"uid nslcd\ngid nslcd\nuri ldap://{cluster.lab.address('n1')}/\nbase {_BASE}\nreconnect_retrytime 1"
    cluster.everywhere(
        f"""set -e; echo '{client}' >/etc/nslcd.conf; systemctl restart nslcd
        sed -i -E '/ldap/!s/^(passwd|group):.*/& ldap/' /etc/nsswitch.conf; getent passwd ada"""
    )
