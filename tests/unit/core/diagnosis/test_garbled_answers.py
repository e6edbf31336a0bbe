"""A node that answers nonsense fails alone."""

from types import SimpleNamespace

import pytest

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.running import run_checks
from cluster_setup.core.remote import Fleet, NodeError, Outcome, Script
from cluster_setup.core.shell import sh
from cluster_setup.core.survey import reading
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.core.survey.questions import questions
from cluster_setup.features.slurm import node_states
from cluster_setup.features.users import checks as accounts
from tests.support.surveys import all_checks, survey

NODES = ["n1", "n2", "n3"]
GARBAGE = ["", "?", "a b\nc d e\n", "pid=x\nspace=1 2\nstatus=0\nActiveState=\ndone=yes\nNOFILE=²\n"]
CHECKS = all_checks()


class Answering(Fleet):
    """Each node gives one answer to every script."""

    def __init__(self, answers):
        self.timeout_scale, self.answers = 1, answers

    def __getitem__(self, name):
        answer = self.answers[name]
        return SimpleNamespace(
            name=name, stray_text="", batch=lambda scripts: [answer] * len(scripts), check=lambda _: answer.stdout
        )


def check_run_with(answers):
    has_user = {"accounts": {"root": Passwd(0, 0, "/root"), "ada": Passwd(2000, 2000, "/home/ada")}}
    known = survey(NODES, dict.fromkeys(NODES, has_user), users={"ada": {"uid": 2000}}, shared_dir="/srv/share")
    return CheckRun(known, Answering(answers), NODES, quick=True)


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize("garbage", GARBAGE)
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.name)
def test_no_answer_trips_a_check(check, garbage, status):
    check_run = check_run_with(dict.fromkeys(NODES, Outcome(status, garbage, garbage)))
    run_checks(check_run, [check])
    assert [each.evidence for each in check_run.symptoms if each.id == "check-incomplete"] == []


def test_the_other_nodes_are_still_judged():
    check_run = check_run_with(
        {"n1": Outcome(0, "/dev/null 666\n"), "n2": Outcome(0, "?\n"), "n3": Outcome(0, "/dev/null 600\n")}
    )
    cells = run_checks(check_run, [accounts.CHECK])
    assert {node: error.id for node, error in check_run.lost.items()} == {"n2": "unexpected-answer"}
    assert [cell.status for cell in cells] == ["passed", "skipped", "failed"]


def test_cleaning_up_skips_only_the_nodes_that_cannot_be_reached():
    check_run = check_run_with(dict.fromkeys(NODES, Outcome(0, "")))
    check_run.lost["n1"] = NodeError("the node does not answer", id="unreachable")
    with check_run.reading("n2"):
        int("nonsense")
    cleaned = []
    check_run.clean_up(lambda node: cleaned.append(node) or Script(sh("true")), NODES)
    assert cleaned == ["n2", "n3"]


def test_a_garbled_survey_is_the_nodes_error():
    cluster = survey().cluster
    answers = dict.fromkeys(questions(cluster, cluster.head), Outcome(0, "\036ended=1"))
    with pytest.raises(NodeError, match="the node's answer to the survey cannot be parsed"):
        reading.parse(cluster, cluster.head, answers)


def test_a_garbled_list_of_slurms_nodes_is_the_heads_error():
    with pytest.raises(NodeError, match="the node's answer to sinfo cannot be parsed"):
        node_states.parse("n1|main|idle|Unknown|none\n?\n")
