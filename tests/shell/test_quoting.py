"""Any text reaches a real shell, and a file, as the text that it is."""

from hypothesis import given, settings
from hypothesis import strategies as st

from cluster_setup.core.remote import Script
from cluster_setup.core.remote.batch import MergedScripts
from cluster_setup.core.resources.downloads import Network
from cluster_setup.core.resources.file import File, write_script
from cluster_setup.core.resources.file_probe import FileProbe, JointProbe
from cluster_setup.core.shell import lines, sh
from tests.support.shell import run

HOSTILE = ["'", '"', "\\", "$(touch hacked)", "`id`", "\n", "}", "#", "-n", "%s", "*", " ", "EOF", "\r", "!", "é"]
texts = st.lists(st.sampled_from(HOSTILE) | st.text(st.characters(exclude_characters="\0", codec="utf-8"))).map("".join)
names = texts.map(lambda text: "x" + text.replace("/", "")[:40].rstrip("\n"))


@settings(max_examples=25)
@given(texts, texts)
def test_in_a_batch_and_in_the_variables_for_downloads(one, other):
    plain = Script(sh("printf %s {one}", one=one))
    proxied = Script(lines(Network("http://" + other, (), "", "").preamble, sh('printf %s "$https_proxy"')))
    together = MergedScripts("root", [plain, proxied])
    *alone, both = run(plain, proxied, together.script)
    assert [each.stdout for each in (*alone, *together.successes(both).values())] == [one, "http://" + other] * 2


@settings(max_examples=25)
@given(name=names, content=texts)
def test_as_a_files_name_and_content(tmp_path_factory, name, content):
    path = tmp_path_factory.mktemp("quoting") / name
    written, probed = run(Script(write_script(str(path), content, sh(":"))), File(str(path), content).probe())
    assert written.ok and probed.stdout
    assert [(each.name, each.read_bytes()) for each in path.parent.iterdir()] == [(name, content.encode())]


@settings(max_examples=25)
@given(files=st.dictionaries(names, st.none() | texts, min_size=1, max_size=4))
def test_files_that_are_probed_together_answer_as_each_does_alone(tmp_path_factory, files):
    directory = tmp_path_factory.mktemp("joint")
    for number, (name, content) in enumerate(files.items()):
        if content is not None:
            (directory / name).write_text(content)
            (directory / name).chmod(0o600 + number)
    joint = JointProbe(FileProbe.of(str(directory / name)) for name in files)
    together, *alone = run(joint.script, *joint.members)
    assert joint.answers(together) == dict(zip(joint.members, alone, strict=True))
