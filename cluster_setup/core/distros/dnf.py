"""Shell text for dnf, yum and rpm."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cluster_setup.core.distros.fallbacks import Fallbacks
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.shell import Shell, keep_going, lines, sh, sh_file, words

# Development packages are in a repository that comes switched off. The rebuilds, Red Hat's subscriptions and each
# cloud's RHUI have their own names for it. Its neighbours, with sources, debugging symbols or betas, must not match.
DEVEL_REPOSITORIES = (
    "crb|powertools|PowerTools"
    "|(rhui-)?codeready-builder-for-rhel-[0-9]+(-x86_64|-aarch64|-ppc64le)?(-eus)?(-rhui)?-rpms"
)
BUNDLE_REPOSITORY_ID = "cluster-setup-bundle"
_NO_SOURCES = ("--disableplugin=subscription-manager", "--disablerepo=*")
_ENABLE_DEVEL = sh(
    "$(dnf --quiet --cacheonly repolist --disabled 2>/dev/null | sed -nE {enable})",
    enable=rf"s/^({DEVEL_REPOSITORIES})\s.*/--enablerepo=\1/p",
)
_OPTIONS = sh('"$@"')


@dataclass(frozen=True)
class Dnf:
    """The `PackageManager` of the rpm family. `program` is dnf or yum."""

    caches = ("/var/cache/dnf", "/var/cache/libdnf5", "/var/cache/yum")
    program: str = "dnf"
    from_bundle: bool = False
    fallbacks: Fallbacks = field(default_factory=Fallbacks)

    def offline(self) -> "Dnf":
        return Dnf(self.program, from_bundle=True)

    def _command(self, replacing: str, *arguments: str) -> Shell:
        """Return shell text that runs dnf or yum with our options and these arguments."""
        option = (
            "--setopt=skip_missing_names_on_install=False" if self.program == "yum" else "--setopt=install_weak_deps=0"
        )
        override_holds = ["--disableplugin=versionlock", *(["--allowerasing"] if self.program == "dnf" else [])]
        program = words(self.program, option, override_holds if replacing else ())
        if self.from_bundle:
            return sh(
                """sed "s|@STOCK@|$stock|g" "$stock/repo" >"$scratch/stock.repo" || exit
                {program} {sources} "--setopt=reposdir=$scratch" "--setopt=cachedir=$scratch" {arguments}""",
                program=program,
                sources=[*_NO_SOURCES, f"--enablerepo={BUNDLE_REPOSITORY_ID}-*"],
                arguments=arguments,
            )
        return sh(
            """# shellcheck disable=SC2046 # A word for each repository.
            {program} --setopt=timeout=20 '--setopt=*.skip_if_unavailable=1' \\
                ${SSL_CERT_FILE:+"--setopt=sslcacert=$SSL_CERT_FILE"} \\
                {enable} {arguments}""",
            program=program,
            enable=_ENABLE_DEVEL if self.program == "dnf" else (),
            arguments=arguments,
        )

    def _install_command(self, names: Sequence[str], replacing: str, answer: str) -> Shell:
        """Return shell text that asks to install the packages, with the further options "$@".

        A package that has a fallback comes from there only if the node's sources do not know it.
        """
        choices, plain = [], []
        for name in names:
            if not (fallback := self.fallbacks.of(name)):
                plain.append(name)
                continue
            choice = sh(
                """said=$({ask} 2>&1) || true # Declining is a failure too.
                if [[ $said == *'No match for argument'* ]]; then set -- "$@" {options}; chosen+=({target})
                else chosen+=({name}); fi""",
                ask=self._command(replacing, _OPTIONS, "--assumeno", "install", name),
                options=fallback.options,
                target=fallback.target,
                name=name,
            )
            choices.append(choice)
        install = self._command(replacing, _OPTIONS, answer, "install", sh('"${chosen[@]}"'))
        return lines(sh("chosen=({plain})", plain=plain), *choices, install)

    def installed(self, names: Sequence[str]) -> Shell:
        # A name counts if a package provides it, as curl-minimal does curl, or if it is a package's NAME-VERSION.
        # rpm's status is the number of names that it lacks.
        return sh(
            r"""lacking=$({ rpm --query --whatprovides {names} || true; } | sed -n 's/^no package provides //p')
            # shellcheck disable=SC2086 # A word for each package.
            [ -z "$lacking" ] ||
                lacking=$({ rpm --query $lacking || true; } | sed -n 's/^package \(.*\) is not installed/\1/p')
            printf '%s\n' {names} | { grep -vxF -e "$lacking" || [ $? = 1 ]; }""",
            names=names,
        )

    def versions(self) -> Shell:
        return sh(r"rpm --query --all --queryformat '%{NAME}\t%{VERSION}-%{RELEASE}\t%{INSTALLTIME}\n' | sort")

    def interrupted(self) -> Shell:
        return sh("false")  # rpm records a package only once it is fully installed.

    def lock_holders(self) -> Shell:
        return sh(
            """for lock in /run/yum.pid /var/cache/dnf/*_lock.pid /var/lib/dnf/rpmdb_lock.pid; do
                if pid=$(cat "$lock") && [ "$pid" ] && name=$(cat "/proc/$pid/comm"); then
                    echo "$name (PID $pid) holds $lock"
                fi 2>/dev/null
            done"""
        )

    def simulate(self, names: Sequence[str], replacing: str = "") -> Shell:
        simulate = self._install_command(names, replacing, "--assumeno")
        return sh_file(__name__, "dnf_simulate.sh", removable=f" ({replacing or '$'})[^ ]*$", simulate=simulate)

    def sources_digest_script(self) -> None:
        """Return None, since dnf cannot fetch a repository's checksums without its index."""

    def refresh(self) -> Shell:
        # An index that stays stale can only make the installation fail.
        return sh("{expire} >/dev/null 2>&1 || true", expire=self._command("", "clean", "expire-cache"))

    def download(self, names: Sequence[str]) -> Shell:
        return self._install_command(names, "", words("--assumeyes", "--downloadonly"))

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> Shell:
        # With `replacing`, dnf may remove packages. So check its plan here: preflight lacked any sources added since.
        plan = sh("{ {plan}\n} >/dev/null", plan=self.simulate(names, replacing)) if replacing else sh("")
        return lines(plan, self._install_command(names, replacing, "--assumeyes"))

    def simulate_switch(self, stream: str, replacing: str) -> Shell:
        """Return a script like that of `simulate`, for `switch`."""
        simulate = self._command(replacing, _OPTIONS, "--assumeno", "module", "switch-to", stream)
        return sh_file(__name__, "dnf_simulate.sh", removable=f" ({replacing})[^ ]*$", simulate=simulate)

    def switch(self, stream: str, replacing: str) -> Shell:
        """Return a script that enables a module's stream, NAME:STREAM, and moves its installed packages to it."""
        plan = sh("{ {plan}\n} >/dev/null", plan=self.simulate_switch(stream, replacing))
        return lines(plan, self._command(replacing, "--assumeyes", "module", "switch-to", stream))

    def repository(self, name: str, repository: Repository, key: str) -> tuple[str, list[str]]:
        signed = ["gpgcheck=1", f"gpgkey=file://{key}"] if repository.key else ["gpgcheck=0"]
        section = [f"[cluster-setup-{name}]", f"name={name}", f"baseurl={repository.url}", *signed]
        return f"/etc/yum.repos.d/cluster-setup-{name}.repo", section

    def unheld(self, pattern: str) -> Shell:
        entry = "%{NAME}-%{EPOCHNUM}:" if self.program == "dnf" else "%{EPOCHNUM}:%{NAME}-"
        return sh(
            """rpm --query --all --queryformat {format} | { grep -E {start} || [ $? = 1 ]; } |
                while read -r name entry; do grep -qsxF "$entry.*" {locks} || echo "$name"; done""",
            format=rf"%{{NAME}} {entry}%{{VERSION}}-%{{RELEASE}}\n",
            start=f"^({pattern})",
            locks=self._versionlock,
        )

    def hold(self, names: Sequence[str]) -> Shell:
        return sh(
            "{versionlock} delete {stale} || true; {versionlock} add {names}",
            versionlock=[self.program, "-q", *_NO_SOURCES, "versionlock"],
            stale=[f"*{name}-[0-9]*" for name in names],
            names=names,
        )

    @property
    def _versionlock(self) -> str:
        return (
            "/etc/dnf/plugins/versionlock.list" if self.program == "dnf" else "/etc/yum/pluginconf.d/versionlock.list"
        )

    def damaged(self, pattern: str) -> Shell:
        verify = sh(
            r"""rpm --query --all --queryformat '%{NAME}\n' | grep -E {pattern} | while read -r package; do
                rpm --verify --nomtime --noscripts --nodeps "$package" | grep -oE ' /(usr/)?(s?bin|lib|lib64)/\S+' |
                    sed "s/^/$package/"
            done""",
            pattern=pattern,
        )
        return keep_going(verify)

    def reinstall(self, names: Sequence[str]) -> Shell:
        return words(self.program, "reinstall", "--assumeyes", names)

    def reach(self, url: str) -> Shell:
        return sh(
            "curl --globoff -fsSL --connect-timeout 20 --max-time 60 --range 0-0 --output /dev/null {url}", url=url
        )
