"""Debian nodes that call themselves Rocky, and repositories of empty packages with the real names for their dnf."""

import shlex

from cluster_setup.core.distros.redhat import RHEL
from tests.support.samples import sample

NAMES = {name for names in RHEL.packages.values() for name in names}
SLURM = {name for name in NAMES if name.startswith("slurm")}
TOOLS = ["createrepo-c", "dnf", "dnf-plugins-core", "gnupg", "rpm"]
_DISGUISE = """ln -sf bash /bin/sh; mkdir -p /etc/dnf/vars /etc/yum.repos.d; echo 9 >/etc/dnf/vars/releasever
    printf '[baseos]\\nname=base\\nbaseurl=file:///srv/share/baseos\\ngpgcheck=0\\n' >/etc/yum.repos.d/os.repo
    printf '[crb]\\nname=crb\\nbaseurl=file:///srv/share/crb\\ngpgcheck=0\\nenabled=0\\n' >>/etc/yum.repos.d/os.repo
    printf '[main]\\nenabled=false\\n' >/etc/dnf/plugins/local.conf # Only Debian has this plugin switched on.
    gpg --batch --passphrase '' --quick-generate-key site rsa2048; gpg --armor --export >/srv/share/site.asc"""


def disguise(cluster):
    release = shlex.quote(sample("os-release/rocky-9.txt"))
    cluster.everywhere(f"printf %s {release} >/etc/os-release; {_DISGUISE}")


def publish(cluster, repository, names, version="1", extra=None):
    parts = (
        f"%package -n {name}\nSummary: none\n{(extra or {}).get(name, '')}\n%description -n {name}\n%files -n {name}\n"
        for name in names
    )
    spec = f"Name: all\nVersion: {version}\nRelease: 1\nSummary: none\nLicense: none\nBuildArch: noarch\n%description\n"
    if "slurm" in names:
        spec += (
            "%install\nmkdir -p %{buildroot}/etc/slurm; echo ClusterName=example >%{buildroot}/etc/slurm/slurm.conf\n"
        )
    spec += "".join(parts).replace("%files -n slurm\n", "%files -n slurm\n%config(noreplace) /etc/slurm/slurm.conf\n")
    directory = f"/srv/share/{repository}"
    cluster.sh(
        "n1",
        f"""set -e; printf %s {shlex.quote(spec)} >/tmp/all.spec
        rpmbuild --quiet -bb --define '_rpmdir {directory}' /tmp/all.spec
        [ {repository} != site ] || rpmsign --addsign -D '__gpg /usr/bin/gpg' -D '_gpg_name site' {directory}/*/*.rpm
        createrepo_c {directory}""",
    )
