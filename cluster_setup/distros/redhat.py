"""The rpm family: RHEL and its rebuilds, CentOS 7, openEuler, and the server editions of Kylin and UOS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from shlex import join, quote

from cluster_setup.distros.distro import Distro
from cluster_setup.inventory.repository import Repository

_LOCKS = "/run/yum.pid /var/cache/dnf/*_lock.pid /var/lib/dnf/rpmdb_lock.pid"
# Development packages are in a repository that comes switched off, under one of these names.
_BUILDERS = "crb|powertools|codeready-builder-[a-z0-9_-]*[46]-rpms"


@dataclass(frozen=True)
class Dnf:
    program: str = "dnf"

    def _command(self, replacing: str) -> str:
        """Shell text after which "$@" is the program and its options."""
        own = (
            "--setopt=skip_missing_names_on_install=False" if self.program == "yum" else "--setopt=install_weak_deps=0"
        )
        freely = ["--disableplugin=versionlock", *(["--allowerasing"] if self.program == "dnf" else [])]
        return rf"""set -- {self.program} {own} {join(freely) if replacing else ""} --setopt=timeout=20 \
                '--setopt=*.skip_if_unavailable=1' ${{SSL_CERT_FILE:+"--setopt=sslcacert=$SSL_CERT_FILE"}} \
                $(sed -snE 's/^\[({_BUILDERS})\].*/--enablerepo=\1/p' /etc/yum.repos.d/*.repo 2>/dev/null)"""

    def installed(self, names: Sequence[str]) -> str:
        # By what they provide, as curl-minimal does curl; or else by a name that has a version in it.
        return rf"""lacking=$(rpm --query --whatprovides {join(names)} | sed -n 's/^no package provides //p')
            [ -z "$lacking" ] || lacking=$(rpm --query $lacking | sed -n 's/^package \(.*\) is not installed/\1/p')
            printf '%s\n' {join(names)} | grep -vxF -e "$lacking" || true"""

    def lock_holders(self) -> str:
        return f"""for lock in {_LOCKS}; do
                pid=$(cat $lock 2>/dev/null) && [ "$pid" ] && name=$(cat /proc/$pid/comm 2>/dev/null) &&
                    echo "$name (PID $pid) holds $lock"
            done; true"""

    def rehearse(self, names: Sequence[str], replacing: str = "") -> str:
        # Declining is a failure too, so the answer is read from what it says.
        return rf"""{self._command(replacing)}
            plan=$("$@" --setopt=cachedir="$scratch" --setopt=retries=1 --assumeno install {join(names)} 2>&1)
            echo "$plan" | grep -qE '^(Transaction Summary|Nothing to do)' || {{ echo "$plan" >&2; exit 1; }}
            ! echo "$plan" | awk '/^[^ ]/ {{ on = /^Removing/ }} on && /^ [^ ]/ {{ print "It would remove " $1 }}' |
                grep -vE {quote(f" ({replacing or '$'})[^ ]*$")} >&2"""

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> str:
        return f"""exec 2>&1; {self._command(replacing)}
            "$@" clean expire-cache; "$@" --assumeyes install {join(names)}"""

    def repository(self, name: str, repository: Repository, key: str) -> tuple[str, list[str]]:
        signed = ["gpgcheck=1", f"gpgkey=file://{key}"] if repository.key else ["gpgcheck=0"]
        lines = [f"[cluster-setup-{name}]", f"name={name}", f"baseurl={repository.url}", *signed]
        return f"/etc/yum.repos.d/cluster-setup-{name}.repo", lines

    def unheld(self, pattern: str) -> str:
        entry = "%{NAME}-%{EPOCHNUM}:" if self.program == "dnf" else "%{EPOCHNUM}:%{NAME}-"
        return rf"""rpm --query --all --queryformat '%{{NAME}} {entry}%{{VERSION}}-%{{RELEASE}}\n' |
            grep -E {quote(f"^({pattern})")} | while read -r name entry; do
                grep -qsxF "$entry.*" {self._versionlock} || echo "$name"; done"""

    def hold(self, names: Sequence[str]) -> str:
        forget = join(f"*{name}-[0-9]*" for name in names)
        return (
            f"{self.program} -qC versionlock delete {forget} || true; {self.program} -q versionlock add {join(names)}"
        )

    @property
    def _versionlock(self) -> str:
        return (
            "/etc/dnf/plugins/versionlock.list" if self.program == "dnf" else "/etc/yum/pluginconf.d/versionlock.list"
        )

    def damaged(self, pattern: str) -> str:
        return rf"""for package in $(rpm --query --all --queryformat '%{{NAME}}\n' | grep -E {quote(pattern)}); do
                rpm --verify --nomtime --noscripts --nodeps $package | grep -oE ' /(usr/)?(s?bin|lib|lib64)/\S+' |
                    sed "s/^/$package/"
            done"""

    def reinstall(self, names: Sequence[str]) -> str:
        return f"{self.program} reinstall --assumeyes {join(names)}"

    def reach(self, url: str) -> str:
        options = "--globoff -fsSL --connect-timeout 20 --max-time 60 --range 0-0 --output /dev/null"
        return f"curl {options} {quote(url)}"


_PACKAGES = {
    "base": (
        *("ca-certificates", "curl", "diffutils", "findutils", "hostname", "iproute", "openssh-clients"),
        *("perl-interpreter", "perl-Socket", "procps-ng", "rsync", "tar"),
    ),
    "chrony": ("chrony",),
    "nfs-client": ("nfs-utils",),
    "nfs-server": ("nfs-utils", "acl"),
    "munge": ("munge",),
    "slurm-client": ("slurm", "pmix-devel"),
    "slurm-controller": ("slurm-slurmctld",),
    "slurm-node": ("slurm-slurmd",),
    "mpi": ("openmpi", "openmpi-devel", "gcc", "glibc-devel"),
    "driver-build": ("gcc", "make", "net-tools", "pciutils"),
    "python": ("python3", "python3-pip"),
    "pdsh": (),  # Not all of the family have it.
    "docker": ("docker-ce",),
    "podman": ("podman",),
    "skopeo": ("skopeo",),
    "hold": ("python3-dnf-plugin-versionlock",),
}

RHEL = Distro(
    id="rhel",
    title="RHEL, Rocky or Alma",
    oldest=8,
    manager=Dnf(),
    packages=_PACKAGES,
    kernel_headers="kernel-devel-{}",
    slurm_advice='EPEL has it: set `repositories` to {"epel": {"package": "epel-release"}}.',
    certificates="/etc/pki/tls/certs/ca-bundle.crt",
    sshd_unit="sshd",
    chrony_unit="chronyd",
    chrony_conf="/etc/chrony.conf",
    chrony_drop_in="/etc/chrony.d/cluster-setup.conf",
    nfs_unit="nfs-server",
    cloud_init_hosts_template="/etc/cloud/templates/hosts.redhat.tmpl",
    mpi_prefix="/usr/lib64/openmpi",
    mpi_parameters="/etc/openmpi-{architecture}/openmpi-mca-params.conf",
)

CENTOS_7 = replace(
    RHEL,
    title="CentOS",
    oldest=7,
    manager=Dnf("yum"),
    # Its plain openmpi is 1.10, which has no PMIx.
    packages=_PACKAGES
    | {"mpi": ("openmpi3", "openmpi3-devel", "gcc", "glibc-devel"), "hold": ("yum-plugin-versionlock",)},
    slurm_advice="The archive of EPEL 7 has it: name that, or your mirror of it, in `repositories`.",
    old_systemd=True,
    mpi_prefix="/usr/lib64/openmpi3",
    mpi_parameters="/etc/openmpi3-{architecture}/openmpi-mca-params.conf",
)

_NO_SLURM = "Name a repository that has it in `repositories`, or your own rpm files in `slurm_packages`."
OPENEULER = replace(
    RHEL,
    id="openeuler",
    title="openEuler",
    oldest=20,
    slurm_advice=_NO_SLURM,
    packages=_PACKAGES | {"docker": ("docker-engine",)},
)
KYLIN = replace(OPENEULER, id="kylin", title="Kylin Server", oldest=10)
UOS = replace(OPENEULER, id="uos", title="UOS Server", oldest=20)
