"""From symptoms to findings."""

from cluster_setup.core.diagnosis.check import PROVISION, Symptom
from cluster_setup.core.diagnosis.ranking import Drift, rank
from cluster_setup.features import all_stages
from tests.support.surveys import all_checks

CHECKS = all_checks()


def symptom(check, node, *commands, **more):
    return Symptom(check, (node,), f"{check} fails", commands=commands, check=check, **more)


def drift(stage, node, edited=True):
    return Drift(
        stage, Symptom(f"drift-{stage}", (node,), "differs", commands=(PROVISION,), is_cause=edited, check="drift")
    )


def findings(*observed):
    symptoms, drifts = ([each for each in observed if isinstance(each, kind)] for kind in (Symptom, Drift))
    return rank(symptoms, drifts, CHECKS, "provision it")


def outline(*observed):
    return [(each.id, *each.nodes, [other.check for other in each.consequences]) for each in findings(*observed)]


def test_checks_need_only_earlier_checks_and_real_stages():
    for index, check in enumerate(CHECKS):
        assert set(check.needs) <= {earlier.name for earlier in CHECKS[:index]}
        assert set(check.stages) <= {stage.name for stage in all_stages()}


def test_effects_fold_under_their_cause_however_far_down():
    observed = symptom("collective", "n2"), symptom("slurm", "n2"), symptom("clocks", "n2", is_cause=True)
    assert outline(*observed) == [("clocks", "n2", ["slurm", "collective"])]


def test_a_fault_on_the_head_explains_the_nodes_that_rely_on_it():
    assert outline(symptom("daemons", "n1"), symptom("slurm", "n3", involves=["n1"])) == [("daemons", "n1", ["slurm"])]


def test_unrelated_faults_stay_apart():
    assert len(outline(symptom("names", "n2"), symptom("logins", "n3"))) == 2
    assert len(outline(symptom("clocks", "n2"), symptom("logins", "n2"))) == 2
    assert len(outline(symptom("names", "n2"), symptom("logins", "n2", is_cause=True))) == 2
    assert len(outline(symptom("names", "n2"), symptom("logins", "n2"), drift("ssh", "n2"))) == 2
    assert len(outline(symptom("names", "n2"), drift("limits", "n2"))) == 2


def test_a_warning_explains_nothing_and_comes_last():
    assert [each[0] for each in outline(symptom("names", "n2", severity="warning"), symptom("logins", "n2"))] == [
        "logins",
        "names",
    ]


def test_drift_that_explains_a_symptom_makes_provisioning_the_fix():
    (finding,) = findings(symptom("logins", "n2", "a guess"), drift("ssh", "n2"))
    assert (finding.id, finding.fix) == ("logins", "Run: provision it")


def test_a_known_cause_keeps_its_own_fix_and_provisioning_follows():
    (finding,) = findings(symptom("logins", "n2", "chmod", is_cause=True), drift("ssh", "n2"))
    assert finding.fix == "On n2, as root: chmod\nRun: provision it"


def test_blame_moves_to_the_node_that_drifted():
    assert outline(symptom("logins", "n3", involves=["n1"]), drift("ssh", "n1")) == [("drift-ssh", "n1", ["logins"])]


def test_a_service_that_fell_with_a_fault_is_no_fault_of_its_own():
    assert outline(symptom("scratch", "n2", is_cause=True), drift("slurm", "n2", edited=False)) == [
        ("scratch", "n2", [])
    ]


def test_one_fault_on_many_nodes_is_one_finding_with_one_fix():
    (finding,) = findings(*(symptom("scratch", f"n{number}", "chmod", is_cause=True) for number in (1, 2, 3)))
    assert finding.fix == "On n[1-3], as root: chmod"
