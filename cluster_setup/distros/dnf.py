"""Shell text for dnf, yum and rpm."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join, quote

from cluster_setup.inventory.repository import Repository

_LOCKS = "/run/yum.pid /var/cache/dnf/*_lock.pid /var/lib/dnf/rpmdb_lock.pid"
# Development packages are in a repository that comes switched off, under one of these names.
BUILDERS = "crb|powertools|codeready-builder-[a-z0-9_-]*[46]-rpms"
STOCK_ID = "cluster-setup-bundle"
_NODES_SOURCES = rf"""--setopt=timeout=20 '--setopt=*.skip_if_unavailable=1' \
    ${{SSL_CERT_FILE:+"--setopt=sslcacert=$SSL_CERT_FILE"}} \
    $(sed -snE 's/^\[({BUILDERS})\].*/--enablerepo=\1/p' /etc/yum.repos.d/*.repo 2>/dev/null)"""
_NO_SOURCES = "--disableplugin=subscription-manager '--disablerepo=*'"
_STOCK_ALONE = f'{_NO_SOURCES} "--enablerepo={STOCK_ID}-*" "--setopt=reposdir=$scratch" "--setopt=cachedir=$scratch"'


@dataclass(frozen=True)
class Dnf:
    program: str = "dnf"
    from_stock: bool = False

    def offline(self) -> "Dnf":
        return Dnf(self.program, from_stock=True)

    def _command(self, replacing: str) -> str:
        """Shell text after which "$@" is the program and its options."""
        own = (
            "--setopt=skip_missing_names_on_install=False" if self.program == "yum" else "--setopt=install_weak_deps=0"
        )
        freely = ["--disableplugin=versionlock", *(["--allowerasing"] if self.program == "dnf" else [])]
        command = f"set -- {self.program} {own} {join(freely) if replacing else ''}"
        if self.from_stock:
            return f"""sed "s|@STOCK@|$stock|g" "$stock/repo" >"$scratch/stock.repo"; {command} {_STOCK_ALONE}"""
        return f"{command} {_NODES_SOURCES}"

    def installed(self, names: Sequence[str]) -> str:
        # By what they provide, as curl-minimal does curl; or else by a name that has a version in it.
        return rf"""lacking=$(rpm --query --whatprovides {join(names)} | sed -n 's/^no package provides //p')
            [ -z "$lacking" ] || lacking=$(rpm --query $lacking | sed -n 's/^package \(.*\) is not installed/\1/p')
            printf '%s\n' {join(names)} | grep -vxF -e "$lacking" || true"""

    def interrupted(self) -> str:
        return "false"  # rpm records a package only once it is whole.

    def lock_holders(self) -> str:
        return f"""for lock in {_LOCKS}; do
                pid=$(cat $lock 2>/dev/null) && [ "$pid" ] && name=$(cat /proc/$pid/comm 2>/dev/null) &&
                    echo "$name (PID $pid) holds $lock"
            done; true"""

    def rehearse(self, names: Sequence[str], replacing: str = "") -> str:
        # Declining is a failure too, so the answer is read from what it says.
        return rf"""{self._command(replacing)}
            plan=$("$@" --setopt=cachedir="$scratch" --setopt=retries=1 --assumeno install {join(names)} 2>&1) || true
            echo "$plan" | grep -qE '^(Transaction Summary|Nothing to do)' || {{ echo "$plan" >&2; exit 1; }}
            echo "$plan"
            ! echo "$plan" | awk '/^[^ ]/ {{ on = /^Removing/ }} on && /^ [^ ]/ {{ print "It would remove " $1 }}' |
                grep -vE {quote(f" ({replacing or '$'})[^ ]*$")} >&2"""

    def likeness(self) -> None:
        """dnf cannot fetch a repository's checksums without its index."""

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> str:
        return f"""{self._command(replacing)}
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
        versionlock = f"{self.program} -q {_NO_SOURCES} versionlock"
        return f"{versionlock} delete {forget} || true; {versionlock} add {join(names)}"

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
