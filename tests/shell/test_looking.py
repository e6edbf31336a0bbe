"""The survey and the probes, in a real shell. They only read."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.remote.batch import MergedScripts
from cluster_setup.core.resources.file_probe import FileProbe, JointProbe
from cluster_setup.core.shell import lines, sh
from cluster_setup.core.survey.questions import questions
from tests.support.shell import run
from tests.support.surveys import survey


def test_the_survey_reads_the_kernels_values_whole():
    """prlimit is stubbed: it fails in a container, and the script would not take the branch for a real machine."""
    cluster = survey().cluster
    system = questions(cluster, cluster.head)["system"]
    (answer,) = run(replace(system, text=lines(sh("prlimit() { :; }"), system.text)))
    values = {name: text.split() for name, text in re.findall(r"\036([\w-]+)=([^\036]*)", answer.stdout)}
    assert values["hard-limits"] == ["unlimited", Path("/proc/sys/fs/nr_open").read_text().strip()]
    assert values["boot"] == Path("/proc/sys/kernel/random/boot_id").read_text().split()
    assert values["hostname"] + values["kernel"] == [os.uname().nodename, os.uname().release]
    assert 0 < float(values["began"][0]) <= float(values["ended"][0])


def test_one_file_that_cannot_be_read_leaves_each_to_answer_alone(tmp_path):
    joint = JointProbe([FileProbe.of(__file__), FileProbe.of(str(tmp_path))])
    assert joint.answers(*run(joint.script)) == {}


@pytest.mark.parametrize("hang", [sh("sleep 30"), sh("trap '' TERM; sleep 3 2>&-"), sh("timeout 3 sleep 3 2>&-")])
def test_what_was_seen_before_a_probe_hung_is_kept(hang):
    quick, stuck = Script(sh("echo seen")), Script(hang)
    together = MergedScripts("root", [quick, stuck])
    (outcome,) = run(replace(together.script, timeout=1))
    assert outcome.timed_out and together.successes(outcome) == {quick: Outcome(0, "seen\n")}
