"""The lock file's format, and what follows from an entry."""

import json
from types import SimpleNamespace

import pytest

from cluster_setup.core.errors import UsageError
from cluster_setup.core.results import Report
from cluster_setup.features.conda.channels import download_url
from cluster_setup.features.conda.lock_file import LockFile, Pins, check_lock_file, read_lock_file
from cluster_setup.features.conda.pinning import update_lock_file
from cluster_setup.features.conda.pins import parse_pins
from cluster_setup.features.conda.request import EnvRequest
from cluster_setup.features.conda.resources import BuiltEnv, CopiedEnv
from cluster_setup.features.conda.state import EnvState
from tests.support.surveys import resources, survey

PLATFORM = "x86_64 glibc 2.36"
ENVS = {"e": {"packages": ["python"], "pip": ["Foo_Bar"]}}
DIGEST = EnvRequest(("python",), ("Foo_Bar",), ("conda-forge",)).digest
URL = "https://example.com/conda-forge/linux-64/python-3.11.9-h1_0.conda"
PINS = Pins(request=DIGEST, conda=(f"{URL}#{'a' * 64}",), pip={0: ("foo-bar==2024.1.5",)})
TEXT = LockFile(format=1).with_entry("e", PLATFORM, PINS).model_dump_json(indent=2)


def having(python="3.11.9", foo="2024.01.05"):
    output = f"record={DIGEST} abc\ncontents=abc\npackages=python-{python}-h1_0.json\npip=Foo_Bar-{foo}.dist-info\n"
    return output, {"envs": {"e": EnvState.parse(output)}}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "cluster.lock"
    path.write_text(TEXT)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_reads_the_same_however_it_was_saved(path, encoding):
    path.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert read_lock_file(path).entry("e", PLATFORM, DIGEST) == PINS


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (TEXT[:200], "damaged, at line"),
        (TEXT.replace('  "environments"', '<<<<<<< HEAD\n  "environments"'), "damaged, at line 3"),
        (TEXT.replace('"format": 1', '"format": 2, "new": 1'), "newer cluster-setup"),
        (TEXT.replace("a" * 64, "a"), f"at environments.e.{PLATFORM}.conda.0"),
        (TEXT.replace("foo-bar==2024.1.5", "--index-url=x"), "pip.0.0"),
        (TEXT.replace("python-3", "$(id)-3"), "conda.0"),
        ("[]", "damaged"),
        ("{}", "at format"),
        ("\udcff\udcfd\udc80", "damaged"),
        ("[" * 100_000, "damaged"),
    ],
    ids=range(10),
)
def test_a_damaged_one_is_refused(path, content, says):
    path.write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(UsageError, match=says):
        check_lock_file(survey(lock_file=str(path)).cluster.settings.lock_file)


def test_it_need_not_exist_but_its_directory_must(tmp_path):
    check_lock_file(survey(lock_file=str(tmp_path / "new.lock")).cluster.settings.lock_file)
    for path, says in (tmp_path / "no/new.lock", "no directory"), (tmp_path, "cannot be read"):
        with pytest.raises(UsageError, match=says):
            check_lock_file(survey(lock_file=str(path)).cluster.settings.lock_file)


@pytest.mark.parametrize(("has", "rebuilds"), [({}, False), ({"python": "3.11.10"}, True), ({"foo": "2025.1"}, True)])
def test_an_environment_is_rebuilt_only_if_it_is_not_as_pinned(path, has, rebuilds):
    output, facts = having(**has)
    *_, env, _, _ = resources(survey(["n1"], {"n1": facts}, conda_envs=ENVS, lock_file=str(path)), "n1", "conda")
    assert bool(env.compare(output)) == rebuilds


def test_one_node_that_is_as_pinned_outvotes_the_rest(path):
    unusual = {"n1": having(foo="1")[1], "n2": having(foo="1")[1], "n3": having()[1]}
    cluster = survey(unusual=unusual, conda_envs=ENVS, lock_file=str(path))
    (copied,) = (each for each in resources(cluster, "n1", "conda") if isinstance(each, BuiltEnv | CopiedEnv))
    assert copied.compare(having(foo="1")[0]).what.endswith("from n3")


def update(path, fleet):
    known = survey(["n1"], {"n1": having()[1]}, conda_envs=ENVS, lock_file=str(path))
    report = Report()
    update_lock_file(known, fleet, (), report)
    return report


def test_a_current_file_costs_no_round_trip(path):
    assert update(path, fleet={}).notes == []
    assert path.read_text() == TEXT


def test_an_entry_for_another_list_is_replaced_and_has_no_login(path):
    LockFile(format=1).with_entry("other", PLATFORM, PINS).with_entry(
        "e", PLATFORM, PINS.model_copy(update={"request": "old"})
    ).write(path)
    secret = URL.replace("example.com", "me:secret@example.com/t/tk-secret")
    output = f"conda={secret}#{'a' * 64}\npip=Foo_Bar-2024.1.5.dist-info\n"
    assert update(path, {"n1": SimpleNamespace(check=lambda *_, **__: output)}).findings == []
    assert read_lock_file(path).environments == {"e": {PLATFORM: PINS}, "other": {PLATFORM: PINS}}
    assert json.loads(path.read_text())["format"] == 1
    assert [each.name for each in path.parent.iterdir()] == [path.name]


def test_a_new_password_keeps_the_entry():
    def request(password):
        site = f"https://me:{password}@example.com"
        env = {"packages": ["python"], "channels": [f"{site}/t/{password}/c"], "steps": [{"git": f"{site}/x"}]}
        return next(
            each for each in resources(survey(conda_envs={"e": env}), "n1", "conda") if type(each) is BuiltEnv
        ).request

    assert request("one").key == request("two").key


@pytest.mark.parametrize(
    ("channels", "mirror", "base"),
    [
        (["conda-forge"], None, "https://example.com/conda-forge"),
        (["conda-forge"], "https://me:pw@mirror.example/c/", "https://me:pw@mirror.example/c/conda-forge"),
        (["forge"], "https://mirror.example", "https://example.com/conda-forge"),
        (["conda-forge", "https://example.com/t/tk/conda-forge/"], "https://m", "https://example.com/t/tk/conda-forge"),
    ],
)
def test_a_pinned_package_is_fetched_with_todays_login_and_mirror(channels, mirror, base):
    assert download_url(URL, channels, mirror) == f"{base}/linux-64/python-3.11.9-h1_0.conda"


def test_each_step_has_its_own_pins():
    output = f"pip=a-2.dist-info\npip.0=a-1.dist-info\npip.2=a-2.dist-info\n/e/.cluster-setup/commit.2:{'b' * 40}\n"
    pins = parse_pins(output, DIGEST, [0, 2])
    assert (pins.pip, pins.commits) == ({0: ("a==1",), 2: ("a==2",)}, {2: "b" * 40})
    assert pins.allows(["a==2"], {2: "b" * 40})
    assert not pins.allows(["a==2"], {2: "c" * 40})
