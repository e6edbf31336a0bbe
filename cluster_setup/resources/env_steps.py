"""An environment's pip lines, steps and import checks, as one script for the node that builds it."""

import re
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote
from tempfile import TemporaryDirectory

from cluster_setup.engine import Remote
from cluster_setup.engine.batch import becoming
from cluster_setup.inventory.conda_env import CondaEnv
from cluster_setup.inventory.steps import Step, Variables
from cluster_setup.lock_file import Pins
from cluster_setup.resources.downloads import CACHE, Download, Network
from cluster_setup.resources.env_pins import LIST_PIP, NOTES
from cluster_setup.resources.variables import bash_lines, scripts

_PIP = '"$env/bin/python" -s -m pip install --no-input'


def system_packages(envs: Iterable[CondaEnv]) -> Iterator[str]:
    """Those that the steps list, and the programs that their scripts call."""
    for step in (step for env in envs for step in env.steps):
        yield from (*step.system_packages, *(["git"] if step.git else []), *(["patch"] if step.patches else []))


def wheels_for(step: Step, architecture: str) -> list[Path]:
    """If none suits, all are given to pip, which says why not."""
    return [wheel for wheel in step.wheels if wheel.stem.endswith(("-any", architecture))] or list(step.wheels)


@dataclass(frozen=True)
class Recipe:
    env: CondaEnv
    prefix: str
    path: str
    network: Network
    address: str
    architecture: str
    toolkit: Sequence[str]
    """Lines of bash that set up the node's MPI and accelerator toolkit."""
    user: str
    """Who tries the imports."""
    pins: Pins | None = None

    @property
    def sources(self) -> str:
        """Where the node keeps the folders and patches, until the build has ended."""
        return f"{CACHE}/sources.{Path(self.path).name}"

    @property
    def unpacked(self) -> str:
        """Where it has the environment's part of the bundle: conda/, pip/, and N.txt and N.git for step N."""
        return f"{self.sources}/bundle"

    def deliver(self, node: Remote) -> None:
        for number, step in enumerate(self.env.steps, 1):
            for wheel in wheels_for(step, self.architecture):
                self._download(wheel).deliver(node, self.address, None)
            if step.folder or step.patches:
                node.check(f"mkdir -p -m 711 {self.sources}")
                with TemporaryDirectory() as scratch:
                    node.upload(_packed(step, Path(scratch, "step.tar.gz")), f"{self.sources}/{number}.tar.gz")

    def script(self) -> str:
        """For a shell in which "$env" has been made and "$TMPDIR" is empty."""
        own = [f"mkdir -p {NOTES}"]
        if self.env.pip:
            listing, targets = self._requirements(0, self.env.pip)
            pip = f"PATH=$env/bin:$PATH {_PIP} {join([*self._flags(()), *targets])}"
            own += ['(cd "$TMPDIR"', *listing, f"{pip})", f"{LIST_PIP} >{NOTES}/pip.0"]
        start = [*self.toolkit, f'. {quote(self.prefix)}/etc/profile.d/conda.sh; conda activate "$env" || exit']
        steps = [line for number, step in enumerate(self.env.steps, 1) for line in self._step(number, step)]
        return "\n".join([*own, *(_bash([*start, *lines]) for lines in (steps, list(self._imports())) if lines)])

    def _flags(self, given: Sequence[str]) -> list[str]:
        if not self.network.bundle:
            return list(given)
        return ["--no-index", f"--find-links={self.unpacked}/pip", *(flag for flag in given if "://" not in flag)]

    def _requirements(self, number: int, lines: Sequence[str]) -> tuple[list[str], list[str]]:
        """Commands that write pip's files, and the arguments that name them. A bundle has the lines resolved."""
        if self.network.bundle:
            return [f"export BUNDLED={self.unpacked}/pip"], ["-r", f"{self.unpacked}/{number}.txt"]
        pinned = self.pins.pip.get(number, ()) if self.pins else ()
        commands = [f"printf '%s\\n' {join(lines)} >requirements.txt", f"printf '%s\\n' {join(pinned)} >pins.txt"]
        return commands, ["-r", "requirements.txt", "-c", "pins.txt"]

    def _download(self, wheel: Path) -> Download:
        return Download(str(wheel), None, self.network, ".whl")

    def _variables(self, given: Variables) -> Iterator[str]:
        for script, *_ in scripts(given, self.path):
            yield f'[ -r {quote(script)} ] || {{ echo "$what: there is no script" {quote(script)}; exit 1; }}'
        yield from bash_lines(given, self.path)
        yield "set +eu"

    def _step(self, number: int, step: Step) -> Iterator[str]:
        yield f"what='step {number}'"
        yield from self._variables(step)
        if step.installs:
            commands = "\n".join(['mkdir "$TMPDIR/$1"; cd "$TMPDIR/$1"', *self._install(number, step)])
            yield f'(set -e -- {number}\n{commands})\n[ $? = 0 ] || {{ echo "$what failed"; exit 1; }}'

    def _install(self, number: int, step: Step) -> Iterator[str]:
        flags = self._flags(step.flags)
        listing, targets = self._requirements(number, step.pip)
        yield from listing
        for wheel in wheels_for(step, self.architecture):
            yield f"ln -s {self._download(wheel).path} {quote(wheel.name)}"
            targets.append(f"./{wheel.name}")
        if step.folder or step.patches:
            yield f"tar --no-same-owner -xzf {self.sources}/{number}.tar.gz"
        if step.git:
            if self.network.bundle and not step.git.startswith("/"):
                yield f"mv {self.unpacked}/{number}.git source"
            else:
                yield from _checkout(step.git, (self.pins and self.pins.commits.get(number)) or step.ref)
            yield f"git -C source rev-parse HEAD >{NOTES}/commit.{number}"
        for index in range(len(step.patches)):
            yield f"patch --directory=source --strip=1 --batch --forward <{index}.patch"
        if step.editable:
            if step.pip or step.wheels:
                yield f"{_PIP} {join([*flags, *targets])}"
            yield _editable(step.editable, flags, self.pins.pip.get(number, ()) if self.pins else ())
        else:
            yield f"{_PIP} {join([*flags, *targets])} {'./source' if step.git or step.folder else ''}"
        yield f"{LIST_PIP} >{NOTES}/pip.{number}"

    def _imports(self) -> Iterator[str]:
        """As a rank would: with the environment's own variables, and none of a step's."""
        if self.env.imports:
            yield f"what=imports; cd /; unset TMPDIR; export HOME=~{self.user}"
            yield from self._variables(self.env)
        for module in self.env.imports:
            failed = f'{{ echo "import {module} failed"; exit 1; }}'
            yield f"{becoming(self.user)} \"$env/bin/python\" -B -c 'import {module}' || {failed}"


def _bash(lines: Sequence[str]) -> str:
    text = "\n".join(["{", *lines, "} </dev/null"])
    return f'printf %s {quote(text)} | env="$env" bash --norc >&2'


def _packed(step: Step, archive: Path) -> Path:
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for path in step.folder_files():
            tar.add(path, str("source" / path.relative_to(step.folder or "")), recursive=False)
        for index, patch in enumerate(step.patches):
            tar.add(patch.resolve(), f"{index}.patch")
    return archive


def _checkout(url: str, ref: str | None) -> Iterator[str]:
    # The URL may hold a password, so it goes through a file.
    yield "git init --quiet source; cd source; export GIT_TERMINAL_PROMPT=0"
    if url.startswith("/"):  # It may be a user's, which root's git would refuse.
        trust = f"[safe]\ndirectory = {url.rstrip('/')}\ndirectory = {url.rstrip('/')}/.git\n"
        yield f'export GIT_CONFIG_GLOBAL=$PWD/../trust; printf %s {quote(trust)} >"$GIT_CONFIG_GLOBAL"'
    remote = f'[remote "origin"]\nurl = {url}\nfetch = +refs/heads/*:refs/remotes/origin/*\n'
    yield f"printf %s {quote(remote)} >>.git/config"
    if ref:
        yield f"git fetch --quiet origin; git fetch --quiet --tags origin; git checkout --quiet {quote(ref)}"
    else:
        yield "git fetch --quiet --tags origin HEAD; git checkout --quiet FETCH_HEAD"
    yield "git submodule --quiet update --init --recursive; cd .."


def _editable(folder: str, flags: Sequence[str], pinned: Sequence[str]) -> str:
    """The folder's owner builds it, as root may be squashed there. Root then moves the result into the environment."""
    owner = re.sub(
        r"\s+",
        " ",
        f"""setpriv $(stat -Lc '--reuid=%u --regid=%g --groups=%g' {folder})
        env HOME="$out" TMPDIR="$out" PYTHONPATH="$out/$site${{PYTHONPATH:+:$PYTHONPATH}}" """,
    )
    return f"""out=$(mktemp -d /var/tmp/cluster-setup.XXXXXX); trap 'rm -rf "$out"' EXIT
        site=$(cd "$env"; ls -d lib/python*/site-packages | sort -V | tail -n 1); mkdir -p "$out/$site" "$out/bin"
        printf '%s\\n' {join(pinned)} >"$out/pins.txt"
        chown -R --reference={folder}/. "$out"; cd /
        {owner} {_PIP} --no-warn-script-location {join(flags)} -c "$out/pins.txt" --prefix "$out" --editable {folder}
        [ ! -f "$env/$site/easy-install.pth" ] || earlier=$(cat "$env/$site/easy-install.pth")
        cp -RP --remove-destination "$out/lib" "$out/bin" "$env"
        [ -z "$earlier" ] || echo "$earlier" >>"$env/$site/easy-install.pth\""""
