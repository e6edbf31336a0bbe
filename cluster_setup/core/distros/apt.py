"""Shell text for apt and dpkg."""

from collections.abc import Sequence
from dataclasses import dataclass

from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.shell import Shell, keep_going, sh, sh_file, words

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_NETWORK = sh('-o Acquire::http::Timeout=20 ${SSL_CERT_FILE:+-o "Acquire::https::CaInfo=$SSL_CERT_FILE"}')
_ONLINE = words(_NETWORK, "-o", "Acquire::Retries=3")
# chrony conflicts with these.
TIME_DAEMONS = "systemd-timesyncd|ntp|ntpsec|openntpd"
# --with-source needs no `update`, whose hooks would go to the network. A bundled repository has no named releases,
# and may hold only some of a source package's binaries.
_BUNDLE_ONLY = sh(
    '--with-source "$stock/Packages.gz" -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null'
    " -o APT::Default-Release= -o APT::Get::Upgrade-By-Source-Package=false"
)
# The lists get a directory to themselves, since `update` deletes every other file there.
_PRIVATE_LISTS = sh('-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch"')
_IN_STATE = sh(
    r"""dpkg-query --show --showformat '${Status} ${binary:Package}\n' | sed -nE "s/^install .* ($1) //p" """
)
"""The body of a function that prints the packages whose state matches its argument."""


def _install_arguments(replacing: str) -> list[str]:
    override_holds = ["--ignore-hold", "--allow-change-held-packages"] if replacing else []
    return ["install", "--yes", "--no-install-recommends", *override_holds]


def _refuse_removals(replacing: str) -> Shell:
    """Return the body of a function that reads apt's plan, and fails if it removes a package that has to stay."""
    return sh(
        """removable={removable} awk '/^(Remv|Purg) / && substr($0, 6) !~ ENVIRON["removable"] {
            print "It would remove " substr($0, 6); found = 1 } END { exit found }' >&2""",
        removable=f"^(({TIME_DAEMONS}) |{replacing or '$'})",
    )


@dataclass(frozen=True)
class Apt:
    """The `PackageManager` of Debian and Ubuntu."""

    program = "apt-get"
    caches = ("/var/cache/apt/archives",)
    from_bundle: bool = False

    def offline(self) -> "Apt":
        return Apt(from_bundle=True)

    def installed(self, names: Sequence[str]) -> Shell:
        # Status 1 says that a name is unknown.
        return sh(
            r"{ dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' {names} || [ $? = 1 ]; }"
            " | sed -n 's/^installed //p'",
            names=names,
        )

    def versions(self) -> Shell:
        fields = r"${db:Status-Status}\t${Package}\t${Version}\t${db-fsys:Last-Modified}\n"
        return sh(r"dpkg-query --show --showformat {fields} | sed -n 's/^installed\t//p'", fields=fields)

    def interrupted(self) -> Shell:
        # A package that failed to configure does not count: it is the administrator's, and may never succeed.
        return sh(
            "compgen -G '/var/lib/dpkg/updates/[0-9]*' >/dev/null"
            " || grep -q '^Status: .* triggers-' /var/lib/dpkg/status"
        )

    def lock_holders(self) -> Shell:
        return sh(
            "lslocks --raw --noheadings --output PATH,COMMAND,PID"
            r""" | awk '$1 ~ /^\/var\/(lib\/(dpkg|apt)|cache\/apt)\// { print $2 " (PID " $3 ") holds " $1 }'"""
        )

    def simulate(self, names: Sequence[str], replacing: str = "") -> Shell:
        sources = _BUNDLE_ONLY if self.from_bundle else words(_NETWORK, "-o", "Acquire::Retries=1")
        install = _install_arguments(replacing)
        return sh_file(
            __name__,
            "apt_simulate.sh",
            from_stock=self.from_bundle,
            refuse_removals=_refuse_removals(replacing),
            in_state=_IN_STATE,
            # With private lists, apt needs no lock.
            apt_get=sh(
                'apt-get -qq {sources} {lists} -o Acquire::Languages=none -o "Dir::State::status=$scratch/status" "$@"',
                sources=sources,
                lists=_PRIVATE_LISTS,
            ),
            simulate=sh('apt_get --simulate {install} {names} "$@"', install=install, names=names),
        )

    def sources_digest_script(self) -> Shell:
        apt_get = sh('apt-get -qq {network} {lists} "$@"', network=_NETWORK, lists=_PRIVATE_LISTS)
        return sh_file(__name__, "apt_sources_digest.sh", apt_get=apt_get)

    def refresh(self) -> Shell:
        # One dead source does not matter if the others have the packages.
        return sh("") if self.from_bundle else sh("apt-get -q {online} update || true", online=_ONLINE)

    def download(self, names: Sequence[str]) -> Shell:
        return words("apt-get", "-qq", _NETWORK, "--download-only", _install_arguments(""), names)

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> Shell:
        sources = words(_BUNDLE_ONLY, _PRIVATE_LISTS) if self.from_bundle else _ONLINE
        keep = sh("-o DPkg::Options::=--force-confdef -o DPkg::Options::=--force-confold")
        return sh_file(
            __name__,
            "apt_install.sh",
            from_stock=self.from_bundle,
            in_state=_IN_STATE,
            apt_get=sh('apt-get -q {sources} -o DPkg::Lock::Timeout={limit} "$@"', sources=sources, limit=lock_timeout),
            apt_install=sh('apt_get {keep} {install} "$@"', keep=keep, install=_install_arguments(replacing)),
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
        return sh("NEEDRESTART_SUSPEND=1 apt-get install --yes --reinstall {names}", names=names)

    def reach(self, url: str) -> Shell:
        helper = sh('/usr/lib/apt/apt-helper {network} "$@"', network=_NETWORK)
        return sh_file(__name__, "apt_reach.sh", url=url, certificates=CERTIFICATES, apt_helper=helper)
