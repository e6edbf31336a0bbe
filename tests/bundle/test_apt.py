"""A real apt, with no network, installs what was collected for it from signed repositories and from Debian's mirror."""

import lzma
import subprocess
import time
from email.utils import formatdate
from functools import cmp_to_key
from hashlib import sha256
from itertools import pairwise
from random import Random

import pytest
import solv

from cluster_setup.core.distros.debian import DEBIAN
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote import NodeError
from cluster_setup.core.remote.batch import Batch, Script
from cluster_setup.core.resources.bundled_repository import repository_in
from cluster_setup.core.resources.packages import Held
from cluster_setup.core.shell import lines, sh
from cluster_setup.features.accelerators.vendors.nvidia import DRIVER_PACKAGES
from cluster_setup.features.packages.bundle.deb_version import sortable
from tests.support.chroot import bare_image, chroot, collect, serving

pytestmark = pytest.mark.slow


def run(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, **options).stdout


@pytest.fixture(scope="module")
def gpg(tmp_path_factory):
    home = tmp_path_factory.mktemp("gpg")
    command = ("gpg", "--homedir", home, "--batch", "--yes", "--passphrase", "")
    for name in ("site", "stranger"):
        run(*command, "--quick-generate-key", name, "ed25519")
    yield lambda *arguments: run(*command, *arguments)
    run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


class Mirror:
    def __init__(self, directory, url, gpg):
        self.directory, self.url, self.gpg, self.stanzas = directory, url, gpg, []
        self.suite = directory / "dists/stable"
        (self.suite / "main/binary-all").mkdir(parents=True)

    def add(self, name, version="1", fields="", scripts=None):
        tree, file = self.directory / f"{name}_{version}", self.directory / f"{name}_{version}.deb"
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: none\n"
        control += f"{fields}\n" if fields else ""
        (tree / "DEBIAN").mkdir(parents=True)
        for script, text in ({"control": control} | (scripts or {})).items():
            (tree / "DEBIAN" / script).write_text(text if script == "control" else f"#!/bin/sh -e\n{text}\n")
            (tree / "DEBIAN" / script).chmod(0o755)
        run("dpkg-deb", "--build", tree, file)
        content = file.read_bytes()
        where = f"Filename: {file.name}\nSize: {len(content)}\nSHA256: {sha256(content).hexdigest()}\n"
        self.stanzas.append(control + where)
        self.sign("site")
        return file

    def sign(self, key):
        name, plain = "main/binary-all/Packages", "\n".join(self.stanzas).encode()
        indexes = {name: plain, f"{name}.xz": lzma.compress(plain, preset=0)}
        (self.suite / f"{name}.xz").write_bytes(indexes[f"{name}.xz"])
        release = self.suite / "Release"
        listed = "".join(f" {sha256(each).hexdigest()} {len(each)} {name}\n" for name, each in indexes.items())
        release.write_text(f"Date: {formatdate(usegmt=True)}\nArchitectures: all\nSHA256:\n{listed}")
        self.gpg("--local-user", key, "--output", self.suite / "InRelease", "--clearsign", release)


@pytest.fixture
def mirror(tmp_path, gpg):
    with serving(tmp_path / "mirror") as url:
        yield Mirror(tmp_path / "mirror", url, gpg)


@pytest.fixture
def bare(tmp_path):
    with chroot(bare_image(), tmp_path / "node", DEBIAN.manager) as node:
        yield node


@pytest.fixture
def node(bare, mirror, gpg):
    (bare.root / "etc/apt/keyrings/site.asc").write_bytes(gpg("--armor", "--export", "site"))
    (bare.root / "etc/apt/trusted.gpg.d/stranger.gpg").write_bytes(gpg("--export", "stranger"))
    line = f"deb [signed-by=/etc/apt/keyrings/site.asc] {mirror.url} stable main"
    (bare.root / "etc/apt/sources.list").write_text(f"# Ours.\n\n{line}\n")
    return bare


def preinstall(node, *files):
    for file in files:
        node.upload(file, "/tmp/old.deb")
        node.sh("dpkg --install /tmp/old.deb; rm /tmp/old.deb")


def versions(node, pattern):
    listed = node.sh(f"dpkg-query --show --showformat '${{Status}} ${{Package}}=${{Version}}\\n' '{pattern}' || true")
    return [line.split()[-1] for line in listed.splitlines() if " ok installed " in line]


def bundled_repository(bundle):
    (system,) = (name.split("/")[1] for name in bundle.manifest.members if name.endswith("stock.json"))
    return repository_in(bundle, system)


def test_debians_own_packages_install_from_the_bundle_alone(bare, tmp_path):
    purposes = ("base", "chrony", "nfs-server", "munge", "slurm-client", "slurm-controller", "slurm-node", "mpi")
    names = [name for purpose in purposes for name in DEBIAN.packages[purpose]]
    bundle, warnings = collect(tmp_path, bare.machine(*names))
    places = "/etc/apt /var/lib/apt/lists /var/cache/apt /var/cache/cluster-setup /tmp"
    traces = f"{{ find {places} -type f || true; }} | sort"
    before = bare.sh(traces)
    bare.converge(bare.packages(bundle, *names))
    assert (warnings, bare.sh("dpkg --audit"), bare.sh(traces)) == ([], "", before)
    assert "OpenRTE" in bare.sh("mpirun.openmpi --version")
    assert bare.uploaded < 0.8 * bundle.path.stat().st_size


def test_versions_are_ordered_as_dpkg_does():
    random, pool = Random(1), solv.Pool()
    repo = pool.add_repo("versions")

    def piece():
        return "".join(random.choices("019~+.aZ", k=random.randint(0, 3)))

    def package(version):
        made = repo.add_solvable()
        made.evr = sortable(version)
        return made

    made = {
        f"{random.choice(['', '0:', '1:'])}1{piece()}{random.choice(['', '-0', f'-1{piece()}'])}" for _ in range(800)
    }
    ordered = sorted(sorted(made), key=cmp_to_key(lambda left, right: package(left).evrcmp(package(right))))
    assert len(ordered) > 400
    for lower, higher in pairwise(ordered):
        run("dpkg", "--compare-versions", lower, "lt" if package(lower).evrcmp(package(higher)) else "eq", higher)


def test_another_architecture_is_collected_here(bare, tmp_path):
    bare.sh("sed -i 's/^Architecture: amd64/Architecture: arm64/' /var/lib/dpkg/status")
    bare.sh("""echo 'APT::Architecture "arm64"; APT::Architectures { "arm64"; };' >/etc/apt/apt.conf""")
    machine = bare.machine("chrony")
    state = machine.package_state.replace("@@ architecture\namd64", "@@ architecture\narm64")
    bundle, _ = collect(tmp_path, machine.model_copy(update={"package_state": state}))
    (item,) = (item for item in bundled_repository(bundle).items if item.name == "chrony")
    (tmp_path / "chrony.deb").write_bytes(bundle.read(item.member))
    assert run("dpkg-deb", "--field", tmp_path / "chrony.deb", "Architecture") == b"arm64\n"
    assert bare.obstacles(bare.packages(bundle, "chrony")) == []


def test_apt_makes_the_same_choices(node, mirror, tmp_path):
    old = [
        mirror.add("x-lib"),
        mirror.add("x-user", fields="Depends: x-lib (= 1)"),
        mirror.add("x-idle", fields="Multi-Arch: allowed"),
    ]
    preinstall(node, *old, mirror.add("ntpsec", fields="Provides: x-daemon\nConflicts: x-daemon"))
    mirror.add("x-lib", "2")
    mirror.add("x-idle", "2", "Multi-Arch: allowed")
    mirror.add("x-user", "2", "Depends: x-lib (= 2)")
    mirror.add("x-time", fields="Provides: x-daemon\nConflicts: x-daemon")
    mirror.add("x-real", fields="Provides: x-virtual (= 3)")
    for name in ("x-early", "x-preferred", "x-other", "x-extra"):
        mirror.add(name)
    depends = "x-lib (>> 1), x-idle:any, x-gone | x-virtual (>= 2), x-preferred | x-other"
    mirror.add("x-app", fields=f"Pre-Depends: x-early\nDepends: {depends}\nRecommends: x-extra")
    bundle, _ = collect(tmp_path, node.machine("x-app", "x-time"))
    node.converge(node.packages(bundle, "x-app", "x-time"))
    assert (
        " ".join(versions(node, "x-*")) == "x-app=1 x-early=1 x-idle=1 x-lib=2 x-preferred=1 x-real=1 x-time=1 x-user=2"
    )
    assert versions(node, "ntpsec") == []


def test_a_barer_node_is_served_too_and_what_was_never_asked_for_is_refused(node, mirror, tmp_path):
    preinstall(node, mirror.add("x-lib"), mirror.add("x-app", fields="Depends: x-lib"))
    mirror.add("x-other")
    bundle, _ = collect(tmp_path, node.machine("x-app"))
    node.sh("dpkg --purge x-app x-lib")
    node.converge(node.packages(bundle, "x-app"))
    assert "x-other" in node.obstacles(node.packages(bundle, "x-other"))[0]
    node.sh("echo VERSION_ID=99 >>/etc/os-release")
    assert "debian-99" in node.obstacles(node.packages(bundle, "x-other"))[0]


def test_a_held_driver_is_replaced_and_held_again(node, mirror, tmp_path):
    preinstall(node, mirror.add("nvidia-utils-570"))
    mirror.add("nvidia-utils-580", fields="Conflicts: nvidia-utils-570")
    node.converge(Held(DRIVER_PACKAGES, DEBIAN.manager))
    bundle, _ = collect(tmp_path, node.machine("nvidia-utils-580"))
    node.converge(node.packages(bundle, "nvidia-utils-580", replacing=DRIVER_PACKAGES))
    node.converge(Held(DRIVER_PACKAGES, DEBIAN.manager))
    assert versions(node, "nvidia-*") == ["nvidia-utils-580=1"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [("Depends: x-any (>= 1:2~b)", "x-any >= 1:2~b needed by x-app-1"), ("Conflicts: sudo", "sudo")],
)
def test_what_cannot_be_installed_is_named(node, mirror, tmp_path, fields, cause):
    mirror.add("x-app", fields=fields)
    mirror.add("x-unversioned", fields="Provides: x-any")
    with pytest.raises(ClusterSetupError, match=f"for n1 cannot be collected: .*{cause}"):
        collect(tmp_path, node.machine("x-app"))


def test_nodes_that_differ_share_one_repository(node, mirror, tmp_path):
    lib = mirror.add("x-lib")
    mirror.add("x-app", fields="Depends: x-lib")
    mirror.add("x-head", fields="Depends: x-lib")
    worker = node.machine("x-app")
    preinstall(node, lib)
    bundle, _ = collect(tmp_path, node.machine("x-head"), worker, worker)
    assert [item.name for item in bundled_repository(bundle).items] == ["x-app", "x-head", "x-lib"]


@pytest.mark.parametrize(("old", "new"), [("format\n1", "format\n2"), ("@@ file", "@@ lost"), ("Status:", "State:")])
def test_a_damaged_survey_is_an_error(node, mirror, tmp_path, old, new):
    mirror.add("x-app")
    machine = node.machine("x-app")
    with pytest.raises(ClusterSetupError, match="Survey again"):
        collect(tmp_path, machine.model_copy(update={"package_state": machine.package_state.replace(old, new)}))


def test_only_the_sources_own_key_may_sign_it(node, mirror, tmp_path):
    mirror.add("x-app")
    mirror.sign("stranger")
    with pytest.raises(ClusterSetupError, match=r"(?s)no source has x-app.*none of the keys"):
        collect(tmp_path, node.machine("x-app"))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("x-app_1.deb", "SHA-256"),
        ("dists/stable/main/binary-all/Packages.xz", "SHA-256"),
        ("dists/stable/InRelease", "keys"),
    ],
)
def test_an_altered_file_is_refused(node, mirror, tmp_path, file, cause):
    mirror.add("x-app")
    path = mirror.directory / file
    path.write_bytes(path.read_bytes().replace(b"SHA256:\n", b"Origin: x\nSHA256:\n") + b"\n")
    with pytest.raises(ClusterSetupError, match=cause):
        collect(tmp_path, node.machine("x-app"))


def test_a_cloud_images_sources_are_read_and_no_password_leaves_the_node(node, mirror, gpg, tmp_path):
    mirror.add("x-app")
    (mirror.suite / "InRelease").unlink()
    gpg("--local-user", "site", "--output", mirror.suite / "Release.gpg", "--detach-sign", mirror.suite / "Release")
    key = "".join(f"\n {line or '.'}" for line in gpg("--armor", "--export", "site").decode().splitlines())
    dead = mirror.url.replace("://", "://me:hunter2@") + "/gone"
    stanzas = [f"URIs: {dead}\n# Was hunter2.", f"URIs: mirror+file:///etc/apt/mirrors.list\nSigned-By:{key}"]
    text = "# Two.\n\n" + "\n".join(f"Types: deb\nSuites: stable\nComponents: main\n{each}\n" for each in stanzas)
    (node.root / "etc/apt/sources.list.d/cloud.sources").write_text(text)
    node.sh(f"rm /etc/apt/sources.list; echo {mirror.url} >/etc/apt/mirrors.list")
    machine = node.machine("x-app")
    bundle, (warning,) = collect(tmp_path, machine)
    assert "hunter2" not in machine.package_state and "/gone/" in warning.cause
    assert [item.name for item in bundled_repository(bundle).items] == ["x-app"]


def test_the_inventorys_repositories_count_if_they_have_a_url(node, mirror, tmp_path):
    mirror.add("x-app")
    node.sh("rm /etc/apt/sources.list")
    (mirror.directory / "Packages").write_text(mirror.stanzas[0])
    repositories = {"flat": {"url": mirror.directory.as_uri(), "trusted": True}, "more": {"package": "x-release"}}
    bundle, (warning,) = collect(tmp_path, node.machine("x-app"), repositories=repositories)
    assert "x-release" in warning.cause and "`url`" in warning.fix
    node.converge(node.packages(bundle, "x-app"))


@pytest.mark.parametrize("offline", [True, False])
@pytest.mark.parametrize(("victim", "script"), [("x-lib", "preinst"), ("x-app", "preinst"), ("x-app", "postinst")])
def test_the_run_after_a_killed_dpkg_converges(node, mirror, tmp_path, victim, script, offline):
    kill = {victim: {script: "[ -e /killed ] || { touch /killed; kill -9 $PPID; }"}}
    mirror.add("x-a", fields="Depends: x-lib, x-z")
    mirror.add("x-z", fields="Depends: x-a")
    mirror.add("x-lib", scripts=kill.get("x-lib"))
    mirror.add("x-app", fields="Depends: x-a", scripts=kill.get("x-app"))
    resource = node.packages(collect(tmp_path, node.machine("x-app"))[0], "x-app")
    if not offline:
        run("cp", "-a", mirror.directory, node.root / "srv")
        node.sh("echo 'deb [trusted=yes] file:/srv/mirror stable main' >/etc/apt/sources.list")
        resource = node.packages(None, "x-app")
    with pytest.raises(ClusterSetupError):
        node.converge(resource)
    assert node.sh("dpkg --audit || true")
    node.converge(resource)
    assert (node.sh("dpkg --audit"), len(versions(node, "x-*"))) == ("", 4)


def test_a_package_that_was_unpacked_before_what_it_needs_is_finished(node, mirror, tmp_path):
    mirror.add("x-lib")
    early = mirror.add("x-a", fields="Depends: x-lib")
    mirror.add("x-app", fields="Depends: x-a")
    resource = node.packages(collect(tmp_path, node.machine("x-app"))[0], "x-app")
    run("cp", early, node.root / "early.deb")
    node.sh("dpkg --unpack /early.deb")
    node.converge(resource)
    assert (node.sh("dpkg --audit"), len(versions(node, "x-*"))) == ("", 3)


def test_triggers_that_a_kill_left_are_run(node, mirror, tmp_path):
    kill = '[ "$1" != triggered ] || [ -e /killed ] || { touch /killed; kill -9 $PPID; }'
    watcher = mirror.add("x-watcher", scripts={"postinst": kill})
    preinstall(node, watcher)
    node.sh("echo 'x-watcher/noawait' >/var/lib/dpkg/triggers/x-news")
    mirror.add("x-app", scripts={"postinst": "dpkg-trigger --no-await x-news"})
    resource = node.packages(collect(tmp_path, node.machine("x-app"))[0], "x-app")
    with pytest.raises(ClusterSetupError):
        node.converge(resource)
    assert node.pending(resource).what == "finish an interrupted installation"
    node.converge(resource)
    assert node.sh("dpkg --audit") == ""


def test_an_installation_outlives_its_connection(node, mirror, tmp_path, monkeypatch):
    mirror.add(
        "x-lib", scripts={"preinst": "touch /begun; until [ -e /cut ]; do sleep 0.1; done; echo on; echo on >&2"}
    )
    mirror.add("x-app", fields="Depends: x-lib")
    resource = node.packages(collect(tmp_path, node.machine("x-app"))[0], "x-app")
    check = node.check

    def cut_off(text, timeout=60, **options):
        if "--configure" not in text:
            return check(text, timeout, **options)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(node.shell, **pipes, text=True) as shell:
            shell.stdin.write(Batch([Script(text)]).text())
            shell.stdin.close()
            while not (node.root / "begun").exists() and shell.poll() is None:
                time.sleep(0.05)
            shell.stdout.close()
            shell.stderr.close()
            (node.root / "cut").touch()
        return ""

    monkeypatch.setattr(node, "check", cut_off)
    resource.apply(node, check(resource.probe().text))
    assert (versions(node, "x-*"), node.sh("ls /var/cache/cluster-setup")) == (["x-app=1", "x-lib=1"], "")


def local_source(node, mirror):
    run("cp", "-a", mirror.directory, node.root / "srv")
    node.sh("echo 'deb [trusted=yes] file:/srv/mirror stable main' >/etc/apt/sources.list")


@pytest.mark.parametrize("purge", ["false", "true"])
def test_no_package_of_the_administrators_is_removed(node, mirror, purge):
    preinstall(node, mirror.add("x-theirs"))
    mirror.add("x-app", fields="Conflicts: x-theirs")
    local_source(node, mirror)
    (node.root / "etc/apt/apt.conf").write_text(f'APT::Get::Purge "{purge}";')
    resource = node.packages(None, "x-app")
    (obstacle,) = node.obstacles(resource)
    with pytest.raises(NodeError) as raised:
        resource.apply(node, node.check(resource.probe().text))
    assert "It would remove x-theirs" in obstacle and "It would remove x-theirs" in raised.value.evidence
    assert versions(node, "x-*") == ["x-theirs=1"]


def test_another_time_daemon_and_an_older_driver_may_go(node, mirror):
    preinstall(node, mirror.add("ntpsec"), mirror.add("nvidia-utils-570"))
    mirror.add("nvidia-utils-580", fields="Conflicts: ntpsec, nvidia-utils-570")
    local_source(node, mirror)
    node.converge(Held(DRIVER_PACKAGES, DEBIAN.manager))
    node.converge(node.packages(None, "nvidia-utils-580", replacing=DRIVER_PACKAGES))
    assert versions(node, "ntpsec") + versions(node, "nvidia-*") == ["nvidia-utils-580=1"]


def test_a_package_that_never_configures_keeps_no_other_out(node, mirror):
    theirs = mirror.add("x-kernel", scripts={"postinst": "exit 1"}), mirror.add("x-meta", fields="Depends: x-kernel")
    mirror.add("x-app")
    local_source(node, mirror)
    node.sh("! dpkg --install " + " ".join(f"/srv/mirror/{file.name}" for file in theirs))
    resource = node.packages(None, "x-app")
    with pytest.raises(ClusterSetupError):
        node.converge(resource)
    assert (versions(node, "x-*"), node.pending(resource)) == (["x-app=1"], None)


def test_the_sources_digest_follows_the_installed_packages_and_knows_no_local_source(node, mirror):
    (requirement,) = (resource := node.packages(None, "x-app")).requirements(node.check(resource.probe().text))
    lib = mirror.add("x-lib")
    local_source(node, mirror)
    assert not node.batch([requirement.digest_script])[0].ok
    # The chroot has no network, so a stand-in fetches the Release file.
    fetch = 'for each; do case $each in Dir::State::Lists=*) echo 1 >"${each#*=}/Release" ;; esac; done'
    (node.root / "usr/bin/apt-get").write_text(f"#!/bin/sh\n{fetch}\n")
    node.sh("rm /etc/apt/sources.list")
    first, again = (node.check(requirement.digest_script.text) for _ in range(2))
    preinstall(node, lib)
    assert first == again != node.check(requirement.digest_script.text)


@pytest.mark.parametrize(("path", "reached"), [("/etc/passwd", True), ("/usr/bin/bash", True), ("/gone", False)])
def test_a_url_is_tried_where_no_user_can_write(bare, path, reached):
    preamble = bare.packages(None).network.preamble
    attempt = lines(preamble, sh("""trap 'stat -c "%a %U" "$scratch/in"' EXIT"""), bare.manager.reach(f"copy:{path}"))
    outcome = bare.run(attempt)
    assert (outcome.ok, outcome.stdout) == (reached, "700 _apt\n"), outcome.stderr


def test_a_missing_program_is_traced_to_its_package(bare):
    bare.sh("rm /usr/bin/sudoreplay; chmod 644 /usr/sbin/visudo")
    found = bare.run(bare.manager.damaged("^sudo|^bash")).stdout.splitlines()
    assert sorted(set(found)) == ["sudo /usr/bin/sudoreplay", "sudo /usr/sbin/visudo"]
