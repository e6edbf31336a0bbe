"""Inventories as people type them: ranges, tabs, helper lists, and a Chinese input method."""

# ruff: noqa: RUF001 (The look-alike characters are what is tested.)
import re
import tracemalloc
from pathlib import Path

import pytest

from cluster_setup.commands.driver.start import load_inventory, named_nodes
from cluster_setup.commands.init.command import _hosts
from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory import validate
from cluster_setup.features import all_features

HOSTS = "hosts: [n1, n2]\n"
SAMPLE = """\
hosts:
  - name: n1
    ssh_port: 2222
  - n[2-3]
ssh_user: "admin"
ssh_password: 'secret'
slurm_partitions: {a: {nodes: [n1, n2]}}
conda_envs:
  e:
    packages: [python=3.11, numpy]
    pip:
      - tqdm  # bars
    variables:
      DEVICES: 0,1
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("group_data").mkdir()


def read(name, text):
    """Return the cluster, and its first host's data."""
    Path(name).write_bytes(text.encode())
    source = load_inventory(name)
    inventory = source.build()
    return validate(inventory, source.name, source.directory, all_features()), next(iter(inventory)).data.dict()


def refused(name, text):
    with pytest.raises(UsageError) as caught:
        read(name, text)
    return str(caught.value)


def names(name, text):
    return " ".join(read(name, text)[0].by_name)


PARTITIONS = ", ".join(f"p{number}: {{nodes: 'r{number}n[1-10000]'}}" for number in range(101))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hosts: n" + "[1-9999]" * 300, "a range may name at most 10000"),
        ("hosts: " + "n" * 5000 + "[1-9999]", "at most 255 characters"),
        ("hosts: n[1-9999]" + "[1]" * 1000, "at most 255 characters"),
        ("_a: &a n[1-9999]\nhosts: [" + "*a, " * 300 + "]", "at most 10000"),
        (HOSTS + "slurm_partitions: {a: {nodes: 'n" + "[1-9999]" * 300 + "'}}", "a range may name at most 10000"),
        (HOSTS + f"slurm_partitions: {{{PARTITIONS}}}", "together they may list at most 1000000"),
        (HOSTS + "slurm_partitions: {a: {nodes: ['a[1-9000]', 'b[1-9000]']}}", "at most 10000"),
    ],
    ids=["repeated", "long name", "many brackets", "aliases", "partition", "many partitions", "two ranges"],
)
def test_too_many_names_are_refused_before_they_are_made(text, message):
    read("i.yml", HOSTS)  # Imports and schemas are not to be counted.
    tracemalloc.start()
    try:
        assert message in refused("i.yml", text)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pattern", ["192.0.2.9-11", "192.0.2.9-192.0.2.11", "192.0.2.[9-11]"])
def test_a_range_of_addresses_means_the_same_everywhere(pattern):
    expected = ["192.0.2.9", "192.0.2.10", "192.0.2.11"]
    cluster, _ = read("i.yml", f"hosts:\n- {pattern}\nslurm_partitions:\n  a:\n    nodes: {pattern}")
    assert list(cluster.by_name) == list(cluster.settings.slurm_partitions["a"].nodes) == expected
    assert named_nodes(cluster, [pattern], "--limit") == list(_hosts([f"admin@{pattern}:22"])) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("i.yml", "hosts: [192.0.2.14-11]", "runs backwards"),
        ("i.yml", "hosts: [192.0.2.255-256]", "'192.0.2.256' is not a host name"),
        ("i.yml", "hosts: [192.0.2.11-198.51.100.14]", "is not a host name"),
        ("i.yml", "hosts: [{name: n1, ssh_hostname: 192.0.2.11-14}]", "ssh_hostname: expected one address"),
        ("i.py", "a = ['192.0.2.11-14']", "in Python use a list comprehension"),
    ],
)
def test_a_range_of_addresses_is_never_one_name(name, text, message):
    assert message in refused(name, text)


def test_a_name_with_a_hyphen_is_no_range():
    assert names("i.yml", "hosts: [n1-4, 10-12]") == "n1-4 10-12"


@pytest.mark.parametrize(
    ("clean", "typed"),
    [("\n", "\t\n"), ("\n", " \t \r\n"), ("\n", "\n\t\n"), ("\n", "\t# a\n\t# b\n"), (": ", ":\t"), (", ", ",\t")],
)
def test_tabs_that_do_not_indent_are_spaces(clean, typed):
    assert read("i.yml", SAMPLE.replace(clean, typed) + "\t") == read("i.yml", SAMPLE)


def test_tabs_inside_values_stay():
    text = HOSTS + "vars:\n  a: 'x\ty\t'\n  b: |\t\n    x\t\n    \ty\n"
    assert read("i.yml", text)[1]["vars"] == {"a": "x\ty\t", "b": "x\t\n\ty\n"}


TYPED = {":": "：", ",": "，、", "[": "［【", "]": "］】", "{": "｛", "}": "｝", '"': "“”", "'": "‘’", "#": "＃"}
TYPED |= {"-": "－—", "=": "＝", ".": "。", "1": "１", "2": "２", "n": "ｎ", " ": "\u3000\xa0\u200b\ufeff"}


@pytest.mark.parametrize(("clean", "typed"), [(clean, each) for clean, typed in TYPED.items() for each in typed])
def test_one_stray_character_anywhere_is_named_with_its_line_or_changes_nothing(clean, typed, capsys):
    def meaning(text):
        cluster, data = read("i.yml", text)
        return cluster, data["ssh_user"], data["ssh_password"], data["ssh_port"]

    expected = meaning(SAMPLE)
    places = [found.start() for found in re.finditer(re.escape(clean), SAMPLE)]
    assert places
    for place in places:
        text = SAMPLE[:place] + typed + SAMPLE[place + 1 :]
        try:
            is_same, said = meaning(text) == expected, capsys.readouterr().err.replace("warning: ", "")
        except UsageError as error:
            is_same, said = False, str(error)
        line = SAMPLE.count("\n", 0, place) + 1
        assert is_same or (said.startswith(f"i.yml: line {line}: ") and f"U+{ord(typed):04X}" in said), text + said


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("head：n1", "line 2: there is a ： (U+FF1A FULLWIDTH COLON); type : in its place"),
        ("ssh_user: “admin”", 'line 2: there is a “ (U+201C LEFT DOUBLE QUOTATION MARK); type " in its place'),
        ("ssh_user: ad\u200bmin", "line 2: there is an invisible U+200B ZERO WIDTH SPACE; delete it"),
        ("ssh_password: “a”", "line 2: there is a “"),
        ("ssh_password: a\u3000", "line 2: there is a U+3000 IDEOGRAPHIC SPACE"),
        ("ssh_user: \u3000'admin'", "line 2: there is a U+3000"),
        ("lock_file: null\u3000", "line 2: there is a U+3000"),
        ("lock_file: 锁\u3000# 注释", "line 2: there is a U+3000"),
        ("lock_file: '\u202aa.lock'", "line 2: there is an invisible U+202A"),
        ("conda_envs:\n  e:\n    pip: [a]\n\u3000\u3000packages: [git]", "line 5: there is a U+3000"),
        ("conda_channels:\n- 'a，b'", "line 3: there is a ，"),
        ("conda_channels:\n- a（国内）", "line 3: there is a （"),
        ("slurm_extra: |\n  A=1\n  B＝2", "line 4: there is a ＝"),
        ("_a: &a a，b\nconda_channels: [*a]", "line 2: there is a ，"),
        ("vars:\n  a：1", "line 3: there is a ："),
        ("vars: {a：1}", "line 2: there is a ："),
        ("vars:\n  注: 你好，世界\n  a：1\n  b: 2", "line 4: there is a ："),
        ("vars:\n  注: 你好，世界\n    b: 2", "line 4: mapping values are not allowed here"),
        ("vars: {a: “b”}  # 注：\nhead: [", "line 3: expected the node content"),
    ],
)
def test_what_is_said_of_yaml(lines, message):
    assert refused("i.yml", HOSTS + lines).startswith(f"i.yml: {message}")


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("ssh_password: a（1）", "ssh_password", "a（1）"),
        ("lock_file: a（1）.lock", "lock_file", "a（1）.lock"),
        ("users: {a: {ssh_keys: [ssh-rsa AAAAB a（1）]}}", "users", {"a": {"ssh_keys": ["ssh-rsa AAAAB a（1）"]}}),
    ],
)
def test_text_that_may_be_meant_is_kept_with_a_warning(line, key, value, capsys):
    assert read("i.yml", HOSTS + line)[1][key] == value
    assert capsys.readouterr().err.startswith("i.yml: warning: line 2: there is a （ (U+FF08")


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("# 注意：“头节点”，\u3000１\nhead: n2  # 头（主）", "head", "n2"),
        ("head\u3000: n2\u3000", "head", "n2\u3000"),
        (
            "vars: {备注（一）: 你好，“世界”。, '时：': １，２}",
            "vars",
            {"备注（一）": "你好，“世界”。", "时：": "１，２"},
        ),
        ("ssh_password: '“a！\u3000'", "ssh_password", "“a！\u3000"),
        ("lock_file: 锁（新）.lock", "lock_file", "锁（新）.lock"),
        ("lock_file: 'a（1）.lock'", "lock_file", "a（1）.lock"),
        ("slurm_extra: |\n  # 注：\n  A=1 # it’s", "slurm_extra", "# 注：\nA=1 # it’s"),
        ("users: {a: {ssh_keys: [ssh-rsa AAAAB Bob’s]}}", "users", {"a": {"ssh_keys": ["ssh-rsa AAAAB Bob’s"]}}),
        ("conda_channels: [/镜像（新）]", "conda_channels", ["/镜像（新）"]),
    ],
)
def test_text_that_is_meant_is_kept(line, key, value):
    assert read("i.yml", HOSTS + line)[1][key] == value
    assert read("i.py", f"a = (['n1', 'n2'], {{{key!r}: {value!r}}})  # 注：")[1][key] == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a = ['n1'，'n2']", "there is a ， (U+FF0C FULLWIDTH COMMA)"),
        ("a =\u3000['n1']", "there is a U+3000 IDEOGRAPHIC SPACE"),
        ('a = ["n1”]', "there is a ” (U+201D"),
        ("a = ['n1，n2']", "hosts: there is a ，"),
        ("a = ['n1\u3000n2']", "hosts: there is a U+3000"),
        ("a = [f'ｎ{i}' for i in (1, 2)]", "hosts: there is a ｎ"),
        ("a = [('n1', {'ssh_port': '２２'})]", "ssh_port: there is a ２"),
        ("a = (['n1'], {'slurm\u200b': False})", "there is an invisible U+200B"),
        ("a = (['n1'], {'conda_envs': {'e': {'pip': ['a，b']}}})", "conda_envs: there is a ，"),
    ],
)
def test_what_is_said_of_python(line, message):
    assert refused("i.py", f"'注，'\n{line}\n").startswith(f"i.py: line 2: {message}")


def test_group_data_and_environment_files_are_checked_too():
    inventory = HOSTS + "conda_envs: {e: {file: env.yml}}"
    Path("env.yml").write_text("name: 训练（一）\ndependencies:\t\n  - numpy，scipy\n", "utf-8")
    assert "env.yml: line 3: there is a ，" in refused("i.yml", inventory)
    Path("group_data/all.py").write_text("\nssh_user = 'ａdmin'", "utf-8")
    assert "all.py: line 2: ssh_user: there is a ａ" in refused("i.yml", inventory)


@pytest.mark.parametrize(("typed", "code"), [("n1，n2", "FF0C"), ("n［1-2］", "FF3B"), ("n\u200b1", "200B")])
def test_nodes_on_the_command_line(typed, code):
    with pytest.raises(UsageError, match=rf"--limit: .*U\+{code}"):
        named_nodes(read("i.yml", HOSTS)[0], [typed], "--limit")
    with pytest.raises(UsageError, match=rf"HOSTS: .*U\+{code}"):
        _hosts([f"{typed}@n1"])


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("w = ['n2']\nc = (['n1', *w], {'no_proxy': w})", "n2 n1"),
        ("w = ['n2']\nh = (['n1'], {'vars': {'workers': w}})", "n2 n1"),
        ("w = []\nw.append('n1')\nN = len(w)", "n1"),
        ("_T = ['git']\nc = (['n1'], {'packages': _T})", "n1"),
        ("T = ['git', 'a，b']\nall = (['n1'], {'packages': T[:1]})", "n1"),
    ],
)
def test_every_list_is_a_group(text, hosts, capsys):
    assert names("i.py", text) == hosts
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "text",
    [
        "P = ['python=3.11', 'numpy']\nc = (['n1'], {'conda_envs': {'e': {'packages': [*P, 'tqdm']}}})",
        "P = ['n1 192.0.2.11']\nc = [(row.split()[0], {'address': row.split()[1]}) for row in P]",
        "P = ['n2', 'n3 n4']\nP.append('n5')\nc = ['n1']",
    ],
)
def test_a_list_that_cannot_be_hosts_is_left_out_with_a_warning(text, capsys):
    assert names("i.py", text) == "n1"
    out, err = capsys.readouterr()
    assert out == "" and err.startswith("i.py: warning: P is left out") and "call it _P" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("T = ['git']\nc = (['n1'], {'nvidia_packages': T})", "T: is both a group of hosts and a value of `nvidia_"),
        ("T = ['git']\nc = (['n1'], {'packages': T + ['htop']})", "T: is both a group of hosts and a value of `pack"),
        ("T = ['python=3.11']\nc = ['n1']", "T: entry 1 is not a host name"),
        ("T = [('n1', '192.0.2.1')]\nc = [name for name, _ in T]", "T: entry 1 is neither"),
    ],
)
def test_a_list_in_doubt_is_refused(text, message):
    error = refused("i.py", text)
    assert error.startswith(f"i.py: {message}") and "call it _T" in error
