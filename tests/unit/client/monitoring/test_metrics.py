import os

from cluster_setup.client.monitoring.live import fitted
from cluster_setup.client.monitoring.metrics import of_hang, of_jobs, of_nodes, sample, set_aside
from cluster_setup.client.slurm.jobs import SlurmJob
from cluster_setup.client.slurm.nodes import parse_sinfo
from cluster_setup.client.status import Holder, NodeStatus, Status
from cluster_setup.client.watcher.history import History, Incident, Start

STANDINGS = parse_sinfo(
    "n1|main|drained|root|maintenance: fan\nn2|main|mixed|Unknown|none\nn3|main|down*|slurm|Not responding\n"
    "n4|main|down*|root|mine\nn5|main|reserved|Unknown|none"
)
NODES = [
    NodeStatus(name="n2", state="mixed", devices=8, holders=(Holder(7, "ana", 2, 16, (0, 5)),)),
    NodeStatus(name="n3", state="down"),
]
JOB = SlurmJob(id=7, name="x", user="ana", slurm_state="RUNNING", nodes=("n2",))
STATUS = Status(NODES, [JOB], [], {}, STANDINGS)


def test_a_person_can_set_any_node_aside_but_the_head():
    assert list(set_aside(STATUS, "n1")) == ['cluster_slurm_node_set_aside{node="n4"} 1\n']


def test_the_nodes():
    assert set("".join(of_nodes(STATUS)).splitlines()) >= {
        'cluster_device_holder{node="n2",gres_index="5",job_id="7",user="ana"} 1',
        'cluster_slurm_held_devices{node="n2"} 2',
        'cluster_slurm_node_faulty{node="n3",cause="down and not responding: Not responding"} 1',
    }


def test_the_users():
    assert 'cluster_user_processors{user="ana"} 16\n' in of_jobs(STATUS)


def test_a_label_stays_text():
    assert sample("x", 1, cause='a "b"\\\n\x1b[31m\udcff} 9') == 'cluster_x{cause="a \\"b\\"\\\\ } 9"} 1\n'


def test_a_users_history_cannot_blame_another_node():
    history = History([Start(), Incident(kind="hang", nodes=["n1"], cause="", is_fatal=False)])
    assert list(of_hang(JOB, history)) == ['cluster_job_hung{node="n2",job_id="7",user="ana"} 1\n']


def test_a_view_that_is_too_big_says_so():
    shown = fitted("\n".join(["x" * 99] * 10), os.terminal_size((60, 4))).splitlines()
    assert shown == [*["x" * 60] * 3, "... and 7 more lines, which `status` shows."]
