"""Checks the Ascend devices' own network: its ports are up, match /etc/hccn.conf, and reach each other."""

import re
from collections.abc import Iterator

from cluster_setup.core.diagnosis.check import Check, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.pairs import Pair, culprits, outliers, summary
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import lines, sh, words
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.check_devices import working_stacks
from cluster_setup.features.accelerators.device import Device
from cluster_setup.features.accelerators.survey import TOOLS_PATH
from cluster_setup.features.accelerators.vendors import ASCEND, rank_table
from cluster_setup.features.accelerators.vendors.npu_ports import HCCN_TOOL, each_port, hccn, set_address

_CABLE_ADVICE = "Look at that port's cable, its transceiver and its switch port."
Ports = dict[str, dict[int, Device]]


def _by_device(text: str) -> dict[int, str]:
    """Split the output of `each_port` by device ID."""
    return {int(id): output for id, output in re.findall(r"(?m)^(\d+) ?(.*)", text)}


def _links(run: CheckRun) -> Observations:
    ports = {
        node: found
        for node, stack in working_stacks(run).items()
        if stack.accelerator is ASCEND and (found := {device.id: device for device in stack.devices if device.address})
    }
    yield Skipped(set(run.nodes) - set(ports), "the node has no Ascend device with an address")
    # net_health pings the address given as netdetect, and means nothing without one.
    text = sh(
        '{link}; {tls}; ! grep -qE "^netdetect_$id=[1-9]" /etc/hccn.conf || {health}',
        link=hccn(sh("-link -g")),
        tls=hccn(sh("-tls -g")),
        health=hccn(sh("-net_health -g")),
    )
    scripts = [Script(lines(TOOLS_PATH, each_port(text)), 40), Script(sh("cat /etc/hccn.conf"))]
    answers = run.ask_many(lambda _: scripts, ports)
    tls: dict[str, str] = {}
    up: Ports = {}
    for node, (states, conf) in answers.items():
        yield from _conf_mismatches(node, ports[node], fields(conf.stdout))
        outputs = _by_device(states.stdout)
        faults = {id: fault for id in ports[node] if (fault := _port_fault(outputs.get(id, "no answer")))}
        for id, fault in faults.items() if len(ports) > 1 else ():
            cause = f"the network port of NPU {id} {fault}"
            yield Symptom("device-link-down", (node,), cause, outputs.get(id, "")[:200], _CABLE_ADVICE, is_cause=True)
        up[node] = {id: device for id, device in ports[node].items() if id not in faults}
        tls |= {f"{node} {id}": match[1] for id in outputs if (match := re.search(r"tls switch\[(\d)\]", outputs[id]))}
    yield from _tls_mismatches(tls)
    yield from _pings(run, up)


def _port_fault(output: str) -> str:
    """Return what is wrong with a port, as the end of a sentence, or an empty string."""
    link, health = (re.search(rf"{name} status:\s*(\w+)", output) for name in ("link", "net health"))
    if not link:
        return "cannot be examined"
    if link[1].upper() != "UP":
        return "is down"
    return "does not reach its netdetect address" if health and health[1].lower() != "success" else ""


def _conf_mismatches(node: str, ports: dict[int, Device], conf: dict[str, str]) -> Iterator[Symptom]:
    for id, device in ports.items():
        if (recorded := conf.get(f"address_{id}", "nothing").strip()) != rank_table.ip(device):
            cause = f"NPU {id} has the address {rank_table.ip(device)}, but /etc/hccn.conf has {recorded} for it"
            evidence = "HCCL reads that file, and the device takes its address from there at the next boot."
            command = set_address(id, device.address)
            yield Symptom("rank-table-wrong", (node,), cause, evidence, commands=(command,), is_cause=True)


def _tls_mismatches(switches: dict[str, str]) -> Iterator[Symptom]:
    good, different = outliers(switches) if switches else ("", [])
    for node, id in map(str.split, different):
        cause = f"the TLS switch of NPU {id} differs from the other devices', so HCCL will not start (EI0016)"
        command = words(HCCN_TOOL, "-i", id, "-tls", "-s", "enable", switches[good])
        yield Symptom("device-tls-differs", (node,), cause, commands=(command,), is_cause=True)


def _pings(run: CheckRun, up: Ports) -> Iterator[Symptom]:
    """Have each device ping the one with its ID on other nodes. Each ID (a rail) is judged by itself."""
    replies: dict[int, dict[Pair, str]] = {}
    for pairs in run.rounds(list(up))[: 1 if run.quick and not run.all_pairs else None]:
        targets = dict(pairs)

        def script(node: str, targets: dict[str, str] = targets) -> Script:
            peers = {id: rank_table.ip(device) for id, device in up[targets[node]].items() if id in up[node]}
            cases = [sh("{id}) peer={address} ;;", id=id, address=address) for id, address in peers.items()]
            text = sh(
                "case $id in {cases} *) exit ;; esac; {ping}", cases=cases, ping=hccn(sh('-ping -g address "$peer"'))
            )
            return Script(lines(TOOLS_PATH, each_port(text)), 20)

        for node, outcome in run.ask(script, targets).items():
            for id in up[node].keys() & up[targets[node]].keys():
                reply = _by_device(outcome.stdout).get(id) or "no answer"
                replies.setdefault(id, {})[Pair(node, targets[node])] = reply
    for id, answers in sorted(replies.items()):
        failed = {
            pair: text[-120:]
            for pair, text in answers.items()
            if not re.search(r"(?<![\d.])0(\.0+)?% packet loss", text)
        }
        for nodes, lost in culprits(failed, list(answers)):
            cause = f"pings to or from NPU {id} are lost"
            yield Symptom("device-link-down", nodes, cause, summary(failed, lost, 2), _CABLE_ADVICE, is_cause=True)


CHECK = Check(
    "device-links",
    _links,
    needs=("devices",),
    stages=("accelerator",),
    applies=lambda survey: any(facts[Stack].accelerator is ASCEND for facts in survey.facts.values()),
    order=150,
    blocks_training=True,
)
