"""The alert rules, by promtool. Each case lists every alert of its whole run, so that one too many fails it."""

import subprocess

import pytest
import yaml

from cluster_setup.features.clock.checks import TOLERANCE
from cluster_setup.features.monitoring.servers import RULES
from tests.support.surveys import survey, text

STEP = 15
GB = 10**9
MUNGE = 'cluster_check_failed{node="n2",kind="node",check="authenticates",cause="ana cannot get a MUNGE credential"}'
DISK = '{node="n1",path="/srv"}'
GPU = 'node="n2",vendor="nvidia",device="1",gres_index="0"'


def up(node):
    return f'up{{job="cluster-setup",node="{node}"}}'


def clock(node):
    return f'node_time_seconds{{job="cluster-setup",node="{node}"}}'


def daemon(node, unit):
    return f'cluster_daemon_up{{node="{node}",unit="{unit}"}}'


def share(node, cause):
    return f'cluster_check_failed{{node="{node}",kind="share",server="n1",check="writable",cause="{cause}"}}'


def between(start, end, value=1, otherwise=None):
    """A series with this value from one second to another. None: there is no such series then."""
    return lambda second: value if start <= second < end else otherwise


def down(start, end):
    return between(start, end, 0, otherwise=1)


def disk(free, size=1000 * GB):
    return {f"cluster_disk_free_bytes{DISK}": free, f"cluster_disk_used_bytes{DISK}": lambda at: size - free(at)}


def healthy():
    series = disk(lambda _: 500 * GB) | {'cluster_slurm_up{node="n1"}': lambda _: 1}
    for node in ("n1", "n2"):
        series |= {up(node): lambda _: 1, clock(node): lambda second: second + 0.2, daemon(node, "munge"): lambda _: 1}
        series[f'cluster_check_failed{{node="{node}",kind="node",check="known"}}'] = lambda _: 0
        series[f'node_textfile_mtime_seconds{{job="cluster-setup",node="{node}",file="a"}}'] = lambda second: second
    return series


def faulty(start, end, cause="down: Not responding"):
    return {f'cluster_slurm_node_faulty{{node="n2",cause="{cause}"}}': between(start, end)}


def dead(node, start, end):
    def silenced(series):
        return lambda second: None if start <= second < end else series(second)

    own = {name: silenced(series) for name, series in healthy().items() if f'node="{node}"' in name}
    return own | {up(node): down(start, end)}


HELD = {'cluster_device_holder{node="n2",gres_index="0",job_id="7",user="ana"}': between(0, 5000)}
HUNG = {'cluster_job_hung{node="n2",job_id="7",user="ana"}': between(300, 5000)}
SET_ASIDE = {'cluster_slurm_node_set_aside{node="n2"}': between(280, 900)}
STALE = share("n2", "ana cannot write to /srv: Stale file handle")

# The series, for how long they run, and the one alert: its name, labels, cause, and a second at which it fires.
# A fault begins at 300 s.
CASES = {
    "healthy": ({}, 900, None),
    "a dead node, which Slurm then sets down": (
        dead("n2", 300, 900) | faulty(330, 1000),
        1500,
        ("NodeDown", {"node": "n2"}, "It is down or cut off, or its service cluster-setup-exporter has stopped.", 375),
    ),
    "a missed scrape": (dead("n2", 300, 330), 900, None),
    "a dead munged, with all that follows": (
        {daemon("n2", "munge"): down(300, 900), daemon("n2", "slurmd"): down(330, 900), MUNGE: between(300, 960)}
        | faulty(400, 1050),
        1500,
        ("DaemonDown", {"node": "n2"}, "Not running: munge slurmd.", 360),
    ),
    "a dead munged on a node that misses two scrapes": (
        dead("n2", 450, 480) | {daemon("n2", "munge"): lambda at: None if 450 <= at < 480 else down(300, 900)(at)},
        1200,
        ("DaemonDown", {"node": "n2"}, "Not running: munge.", 360),
    ),
    "a daemon's restart": ({daemon("n2", "munge"): down(300, 330), MUNGE: between(300, 375)}, 900, None),
    "a frozen munged": (
        {MUNGE: between(300, 900)} | faulty(400, 1020),
        1500,
        ("NodeCheckFailed", {"node": "n2"}, "ana cannot get a MUNGE credential.", 420),
    ),
    "a drained node that is switched off": (SET_ASIDE | dead("n2", 300, 880), 1500, None),
    "a drained node that is worked on": (
        SET_ASIDE | {daemon("n2", "munge"): down(300, 880), MUNGE: between(300, 940), STALE: between(300, 940)},
        1500,
        None,
    ),
    "a node that Slurm has drained": (
        faulty(300, 900, "drained: Low RealMemory"),
        1200,
        ("NodeOutOfService", {"node": "n2"}, "It lists the node as drained: Low RealMemory.", 435),
    ),
    "a stale share": (
        {STALE: between(300, 900)} | faulty(400, 1020),
        1500,
        ("ShareUnavailable", {"node": "n2"}, "ana cannot write to /srv: Stale file handle.", 420),
    ),
    "a dead NFS server": (
        {daemon("n1", "nfs-server"): down(300, 900), STALE: between(300, 960)} | faulty(400, 1020),
        1500,
        ("DaemonDown", {"node": "n1"}, "Not running: nfs-server.", 360),
    ),
    "a stale share, though its server is drained on purpose": (
        {'cluster_slurm_node_set_aside{node="n1"}': between(0, 1500), STALE: between(300, 900)}
        | {daemon("n1", "nfs-server"): down(300, 900)},
        1500,
        ("ShareUnavailable", {"node": "n2"}, "ana cannot write to /srv: Stale file handle.", 420),
    ),
    "a directory that is empty, but too small": (
        {'cluster_check_failed{node="n2",kind="node",cause="/dev/shm has less than 128 MB free"}': between(300, 900)},
        1200,
        ("NodeCheckFailed", {"node": "n2"}, "/dev/shm has less than 128 MB free.", 420),
    ),
    "a slow clock": (
        {clock("n2"): lambda second: second - (TOLERANCE + 1) * (300 <= second < 900)},
        1200,
        ("ClockSkew", {"node": "n2"}, "It differs from that of Prometheus by 6 s. MUNGE fails from 300 s on.", 405),
    ),
    "a clock within verify's tolerance": ({clock("n2"): lambda second: second + TOLERANCE - 0.5}, 900, None),
    "device errors": (
        {f"cluster_device_errors{{{GPU}}}": between(300, 900, 2, otherwise=0)} | faulty(400, 1020),
        1500,
        ("DeviceFault", {"node": "n2"}, "Device 1 reports errors. ", 390),
    ),
    "a silent slurmctld": (
        {'cluster_slurm_up{node="n1"}': down(300, 900)},
        1200,
        ("SlurmSilent", {"node": "n1"}, "slurmctld runs, but lists no nodes or jobs.", 435),
    ),
    "a hung job on idle devices": (
        HUNG | HELD | {f"cluster_device_use_ratio{{{GPU}}}": lambda _: 0},
        5400,
        (
            "JobHung",
            {"node": "n2", "job_id": "7", "user": "ana"},
            "None of its ranks has made progress for over 5 minutes.",
            615,
        ),
    ),
    "devices held but idle": (
        HELD | {f"cluster_device_use_ratio{{{GPU}}}": between(0, 300, 0.9, otherwise=0)},
        5400,
        (
            "DevicesIdle",
            {"node": "n2", "job_id": "7", "user": "ana"},
            "It holds 1 there that have done no work for an hour.",
            3930,
        ),
    ),
    "idle devices that nobody holds": ({f"cluster_device_use_ratio{{{GPU}}}": lambda _: 0}, 5400, None),
    "a full share, with its users": (
        disk(between(300, 900, 0, otherwise=500 * GB))
        | {share("n2", "/srv has less than 1 MB free"): between(300, 960)}
        | {
            f'cluster_disk_user_bytes{DISK[:-1]},user="{u}"}}': between(0, 9999, n * GB)
            for u, n in (("a", 9), ("b", 800))
        }
        | faulty(400, 1020),
        1500,
        (
            "DiskFilling",
            {"node": "n1", "path": "/srv"},
            "It is 100% full. b has at least 800GB. a has at least 9GB.",
            360,
        ),
    ),
    "a disk that will be full within a day": (
        disk(lambda second: 500 * GB if second > 14000 else 500 * GB - second * 6_250_000),
        14600,
        (
            "DiskFilling",
            {"node": "n1", "path": "/srv"},
            "It is 57% full. At this pace the rest lasts 19h 12m 0s.",
            10875,
        ),
    ),
    "a disk that will be full in two days": (disk(lambda second: 500 * GB - second * 2_800_000), 14600, None),
    "a disk that fills fast": (
        disk(lambda second: 500 * GB - (second - 300) * GB // 2 * (300 < second < 600)),
        1200,
        ("DiskFilling", {"node": "n1", "path": "/srv"}, "It is 56% full. At this pace the rest lasts 15m 0s.", 420),
    ),
    "one big file": (disk(between(11000, 99999, 150 * GB, otherwise=500 * GB)), 14600, None),
    "no inodes": (
        {f"cluster_disk_free_inodes{DISK}": between(300, 600, 1, 900), f"cluster_disk_inodes{DISK}": lambda _: 1000},
        900,
        ("DiskOutOfInodes", {"node": "n1", "path": "/srv"}, "Less than 5% of its inodes are free.", 375),
    ),
    "a stuck collector": (
        {
            'node_textfile_mtime_seconds{job="cluster-setup",node="n2",file="a"}': lambda at: (
                at if at > 900 else min(at, 300)
            )
        },
        1200,
        (
            "MetricsMissing",
            {"node": "n2"},
            "Its service cluster-setup-collector or cluster-setup-slurm-collector has stopped, "
            "or waits for a dead mount or driver.",
            750,
        ),
    ),
}


def values(series, seconds):
    found = [series(second) for second in range(0, seconds + 1, STEP)]
    gaps = ["_" if earlier is None else "stale" for earlier in [None, *found]]
    return " ".join(gap if value is None else str(value) for value, gap in zip(found, gaps, strict=False))


def promtool(programs, directory, series, seconds, **expectations):
    """Only the annotation `cause` depends on the metrics, so the others are left out."""
    rules = yaml.safe_load(text(survey(monitoring=True), "n1", "monitoring", RULES))
    for rule in (rule for rule in rules["groups"][0]["rules"] if "alert" in rule):
        assert rule["annotations"].pop("summary") and rule["annotations"].pop("fix") and rule.pop("labels")["severity"]
    given = [{"series": name, "values": values(each, seconds)} for name, each in (healthy() | series).items()]
    test = {"interval": f"{STEP}s", "input_series": given, **expectations}
    whole = {"rule_files": ["rules.yml"], "evaluation_interval": f"{STEP}s", "tests": [test]}
    (directory / "rules.yml").write_text(yaml.safe_dump(rules))
    (directory / "test.yml").write_text(yaml.safe_dump(whole))
    done = subprocess.run([programs / "promtool", "test", "rules", "test.yml"], cwd=directory, capture_output=True)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()


def expect(expression, second, *samples):
    listed = [{"labels": labels, "value": value} for labels, value in samples]
    return {"expr": expression, "eval_time": f"{second}s", "exp_samples": listed}


@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_one_alert_that_fires_once_and_resolves(programs, tmp_path, case):
    series, seconds, alert = CASES[case]
    firing = 'ALERTS{alertstate="firing"}'
    starts = (
        f"count by (alertname) (count_over_time(({firing} unless {firing} offset {STEP}s)[{seconds}s:{STEP}s]) == 1)"
    )
    ever = f"count(count_over_time({firing}[{seconds}s]))"
    expressions, alerts = [expect(firing, seconds), expect(ever, seconds, *[("{}", 1)] * bool(alert))], []
    if alert:
        name, labels, cause, second = alert
        expressions.append(expect(starts, seconds, (f'{{alertname="{name}"}}', 1)))
        expected = {"exp_labels": labels, "exp_annotations": {"cause": cause}}
        alerts.append({"eval_time": f"{second}s", "alertname": name, "exp_alerts": [expected]})
    promtool(programs, tmp_path, series, seconds, promql_expr_test=expressions, alert_rule_test=alerts)


def test_every_alert_has_a_case():
    rules = yaml.safe_load(text(survey(monitoring=True), "n1", "monitoring", RULES))["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules if "alert" in rule} == {alert[0] for *_, alert in CASES.values() if alert}


def test_a_devices_metrics_have_the_job_and_user_that_hold_it(programs, tmp_path):
    other = GPU.replace('"1"', '"0"').replace('gres_index="0"', 'gres_index="1"')
    series = HELD | {f"cluster_device_use_ratio{{{each}}}": lambda _: 0.5 for each in (GPU, other)}
    samples = [(f"cluster:device_use:ratio{{{each}}}", 0.5) for each in (f'{GPU},job_id="7",user="ana"', other)]
    promtool(programs, tmp_path, series, 60, promql_expr_test=[expect("cluster:device_use:ratio", 60, *samples)])
