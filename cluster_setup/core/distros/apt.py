"""Shell text for apt and dpkg."""

from collections.abc import Sequence
from dataclasses import dataclass

from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.shell import Shell, keep_going, sh, sh_file, words

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_NETWORK = sh('-o Acquire::http::Timeout=20 ${SSL_CERT_FILE:+-o "Acquire::https::CaInfo=$SSL_CERT_FILE"}')
# chrony conflicts with these.
TIME_DAEMONS = "systemd-timesyncd|ntp|ntpsec|openntpd"
# With no `update`, whose hooks would go to the network. A stock has no releases, and not all of a source's binaries.
_STOCK_ALONE = sh(
    '--with-source "$stock/Packages.gz" -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null'
    " -o APT::Default-Release= -o APT::Get::Upgrade-By-Source-Package=false"
)
# In a directory by themselves, since `update` deletes every other file there.
_OWN_LISTS = sh('-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch"')
_IN_STATE = sh(
    r"""dpkg-query --show --showformat '${Status} ${binary:Package}\n' | sed -nE "s/^install .* ($1) //p" """
)
"""The body of a function that prints the packages whose state matches its argument."""


def _install(replacing: str) -> list[str]:
    freely = ["--ignore-hold", "--allow-change-held-packages"] if replacing else []
    return ["install", "--yes", "--no-install-recommends", *freely]


def _refuse_removals(replacing: str) -> Shell:
    """The body of a function that reads a plan, and fails if it removes a package that has to stay."""
    return sh(
        """removable={removable} awk '/^(Remv|Purg) / && substr($0, 6) !~ ENVIRON["removable"] {
            print "It would remove " substr($0, 6); found = 1 } END { exit found }' >&2""",
        removable=f"^(({TIME_DAEMONS}) |{replacing or '$'})",
    )


@dataclass(frozen=True)
class Apt:
    program = "apt-get"
    from_stock: bool = False

    def offline(self) -> "Apt":
        return Apt(from_stock=True)

    def installed(self, names: Sequence[str]) -> Shell:
        # Status 1 says that a name is unknown.
        return sh(
            r"{ dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' {names} || [ $? = 1 ]; }"
            " | sed -n 's/^installed //p'",
            names=names,
        )

    def interrupted(self) -> Shell:
        # Not a package that failed to configure: that is the administrator's, and may never mend.
        return sh(
            "compgen -G '/var/lib/dpkg/updates/[0-9]*' >/dev/null"
            " || grep -q '^Status: .* triggers-' /var/lib/dpkg/status"
        )

    def lock_holders(self) -> Shell:
        return sh(
            "lslocks --raw --noheadings --output PATH,COMMAND,PID"
            r""" | awk '$1 ~ /^\/var\/(lib\/(dpkg|apt)|cache\/apt)\// { print $2 " (PID " $3 ") holds " $1 }'"""
        )

    def rehearse(self, names: Sequence[str], replacing: str = "") -> Shell:
        sources = _STOCK_ALONE if self.from_stock else words(_NETWORK, "-o", "Acquire::Retries=1")
        return sh_file(
            __name__,
            "apt_rehearse.sh",
            from_stock=self.from_stock,
            refuse_removals=_refuse_removals(replacing),
            in_state=_IN_STATE,
            # Lists of its own, so that it needs no lock.
            apt_get=sh(
                'apt-get -qq {sources} {lists} -o Acquire::Languages=none -o "Dir::State::status=$scratch/status" "$@"',
                sources=sources,
                lists=_OWN_LISTS,
            ),
            simulate=sh('apt_get --simulate {install} {names} "$@"', install=_install(replacing), names=names),
        )

    def sources_digest_script(self) -> Shell:
        apt_get = sh('apt-get -qq {network} {lists} "$@"', network=_NETWORK, lists=_OWN_LISTS)
        return sh_file(__name__, "apt_sources_digest.sh", apt_get=apt_get)

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> Shell:
        sources = words(_STOCK_ALONE, _OWN_LISTS) if self.from_stock else words(_NETWORK, "-o", "Acquire::Retries=3")
        keep = sh("-o DPkg::Options::=--force-confdef -o DPkg::Options::=--force-confold")
        return sh_file(
            __name__,
            "apt_install.sh",
            from_stock=self.from_stock,
            in_state=_IN_STATE,
            apt_get=sh('apt-get -q {sources} -o DPkg::Lock::Timeout={limit} "$@"', sources=sources, limit=lock_timeout),
            apt_install=sh('apt_get {keep} {install} "$@"', keep=keep, install=_install(replacing)),
            install_wanted=sh('apt_install "$@" {names}', names=names),
            refuse_removals=_refuse_removals(replacing),
        )

    def repository(self, name: str, repository: Repository, key: str) -> tuple[str, list[str]]:
        trust = f"signed-by={key}" if repository.key else "trusted=yes"
        line = " ".join([f"deb [{trust}] {repository.url} {repository.suite}", *repository.components])
        return f"/etc/apt/sources.list.d/cluster-setup-{name}.list", [line]

    def unheld(self, pattern: str) -> Shell:
        return sh(
            r"dpkg-query --show --showformat '${Status} ${binary:Package}\n' | sed -n 's/^install ok installed //p'"
            " | { grep -E {start} || [ $? = 1 ]; }",
            start=f"^({pattern})",
        )

    def hold(self, names: Sequence[str]) -> Shell:
        return words("apt-mark", "hold", names)

    def damaged(self, pattern: str) -> Shell:
        return keep_going(sh_file(__name__, "apt_damaged.sh", pattern=pattern))

    def reinstall(self, names: Sequence[str]) -> Shell:
        return words("apt-get", "install", "--yes", "--reinstall", names)

    def reach(self, url: str) -> Shell:
        helper = sh('/usr/lib/apt/apt-helper {network} "$@"', network=_NETWORK)
        return sh_file(__name__, "apt_reach.sh", url=url, certificates=CERTIFICATES, apt_helper=helper)
