"""Shell text for apt and dpkg."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join, quote

from cluster_setup.inventory.repository import Repository

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_NETWORK = '-o Acquire::http::Timeout=20 ${SSL_CERT_FILE:+-o "Acquire::https::CaInfo=$SSL_CERT_FILE"}'
# chrony conflicts with these.
TIME_DAEMONS = "systemd-timesyncd|ntp|ntpsec|openntpd"
# With no `update`, whose hooks would go to the network. A stock has no releases, and not all of a source's binaries.
_STOCK_ALONE = (
    '--with-source "$stock/Packages.gz" -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null'
    " -o APT::Default-Release= -o APT::Get::Upgrade-By-Source-Package=false"
)
_OWN_LISTS = '-o "Dir::State::Lists=$scratch" -o "Dir::Cache=$scratch"'
_UNFINISHED = "(unpacked|half-installed)"


def _in_state(pattern: str) -> str:
    """A shell word for the packages that a killed dpkg has left so."""
    every = "dpkg-query --show --showformat '${Status} ${binary:Package}\\n'"
    return f"$({every} | sed -nE 's/^install .* {pattern} //p')"


def _install(names: Sequence[str], replacing: str) -> str:
    freely = "--ignore-hold --allow-change-held-packages" if replacing else ""
    return f"install --yes --no-install-recommends {freely} {join(names)}"


@dataclass(frozen=True)
class Apt:
    program = "apt-get"
    from_stock: bool = False

    def offline(self) -> "Apt":
        return Apt(from_stock=True)

    def installed(self, names: Sequence[str]) -> str:
        return (
            f"dpkg-query --show --showformat '${{db:Status-Status}} ${{Package}}\\n' {join(names)} 2>/dev/null"
            " | sed -n 's/^installed //p'"
        )

    def interrupted(self) -> str:
        # Not a package that failed to configure: that is the administrator's, and may never mend.
        return """ls /var/lib/dpkg/updates | grep -q '^[0-9]' || grep -q '^Status: .* triggers-' /var/lib/dpkg/status"""

    def lock_holders(self) -> str:
        return (
            "lslocks --raw --noheadings --output PATH,COMMAND,PID"
            r""" | awk '$1 ~ /^\/var\/(lib\/(dpkg|apt)|cache\/apt)\// { print $2 " (PID " $3 ") holds " $1 }'"""
        )

    def rehearse(self, names: Sequence[str], replacing: str = "") -> str:
        # Lists of its own, so that it needs no lock. One dead source does not matter if the others have the packages.
        sources = _STOCK_ALONE if self.from_stock else f"{_NETWORK} -o Acquire::Retries=1 -o Acquire::Languages=none"
        # Unfinished packages may lack what they depend on, so they are planned as if they were new.
        apt = f'apt-get -qq {sources} {_OWN_LISTS} -o "Dir::State::status=$scratch/status"'
        return f"""mkdir "$scratch/partial"; unfinished={_in_state(_UNFINISHED)}
            awk -v RS= -v ORS='\\n\\n' '!/\\nStatus: install [a-z]+ {_UNFINISHED}/' \
                /var/lib/dpkg/status >"$scratch/status"
            {"" if self.from_stock else f"{apt} update"}
            plan=$({apt} --simulate {_install(names, replacing)} $unfinished) || {{ echo "$plan" >&2; exit 1; }}
            echo "$plan"
            ! echo "$plan" | grep -vE {quote(f"^Remv (({TIME_DAEMONS}) |{replacing or '$'})")} |
                sed -n 's/^Remv/It would remove/p' | grep . >&2"""

    def likeness(self) -> str:
        releases = "-o Acquire::IndexTargets::deb::Packages::DefaultEnabled=false -o Acquire::Languages=none"
        # A source in the node's own files may have no checksums.
        return f"""mkdir "$scratch/partial"
            ! grep -rqsE '^[^#]*[[:space:]](file|copy|cdrom):' /etc/apt/sources.list /etc/apt/sources.list.d || exit
            said=$(apt-get -qq {_NETWORK} -o Acquire::Retries=0 {releases} {_OWN_LISTS} update 2>&1) || exit
            [ -z "$said" ] || exit
            {{ dpkg --print-foreign-architectures; cat "$scratch"/*Release /var/lib/dpkg/status
                find -L /etc/apt -type f -exec sha256sum {{}} + | sort; }} | sha256sum"""

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> str:
        keep = ("--force-confdef", "--force-confold")
        sources = f"{_STOCK_ALONE} {_OWN_LISTS}" if self.from_stock else f"{_NETWORK} -o Acquire::Retries=3"
        apt = f"apt-get -q {sources} -o DPkg::Lock::Timeout={lock_timeout}"
        options = " ".join(f"-o DPkg::Options::={option}" for option in keep)
        return f"""export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 UCF_FORCE_CONFFOLD=1
            dpkg {join(keep)} --configure --pending || true
            {'mkdir -p "$scratch/archives/partial"' if self.from_stock else f"{apt} update || true"}
            torn={_in_state("half-installed")} # apt takes these for installed.
            [ -z "$torn" ] || {apt} {options} {_install((), replacing)} --fix-broken --no-remove --reinstall $torn
            [ -z "{_in_state("unpacked")}" ] || {apt} {options} {_install((), replacing)} --fix-broken --no-remove
            {apt} {options} {_install(names, replacing)}"""

    def repository(self, name: str, repository: Repository, key: str) -> tuple[str, list[str]]:
        trust = f"signed-by={key}" if repository.key else "trusted=yes"
        line = " ".join([f"deb [{trust}] {repository.url} {repository.suite}", *repository.components])
        return f"/etc/apt/sources.list.d/cluster-setup-{name}.list", [line]

    def unheld(self, pattern: str) -> str:
        return (
            "dpkg-query --show --showformat '${Status} ${binary:Package}\\n' | sed -n 's/^install ok installed //p'"
            f" | grep -E {quote(f'^({pattern})')} || true"
        )

    def hold(self, names: Sequence[str]) -> str:
        return f"apt-mark hold {join(names)}"

    def damaged(self, pattern: str) -> str:
        return rf"""installed=$(dpkg-query --show --showformat '${{db:Status-Status}} ${{binary:Package}}\n')
            for package in $(echo "$installed" | sed -n 's/^installed //p' | grep -E {quote(pattern)}); do
                {{ dpkg --verify $package | grep -oE ' /(usr/)?(s?bin|lib)/\S+'
                    find $(dpkg --listfiles $package | grep -E '/s?bin/.') /dev/null -maxdepth 0 -type f ! -perm -555 \
                        -printf ' %p\n' 2>/dev/null; }} | sed "s/^/$package/"
            done"""

    def reinstall(self, names: Sequence[str]) -> str:
        return f"apt-get install --yes --reinstall {join(names)}"

    def reach(self, url: str) -> str:
        # The size limit ends the download once it has begun. What arrives is thrown away, so a node that has yet to
        # get any certificates may go without.
        return f"""mkdir -m 777 "$scratch/in"
            [ -e "${{SSL_CERT_FILE:-{CERTIFICATES}}}" ] || unverified='-o Acquire::https::Verify-Peer=false'
            (ulimit -c 0; ulimit -f 64; /usr/lib/apt/apt-helper {_NETWORK} -o Acquire::Retries=0 $unverified \
                download-file {quote(url)} "$scratch/in/file") >/dev/null
            find "$scratch/in" -type f -size +0 | grep -q ."""
