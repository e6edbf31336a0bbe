"""Checks that the communication libraries will use the cluster network, and no address that several nodes share."""

from collections import Counter
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network

from cluster_setup.core.diagnosis.check import Check, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import login_lines
from cluster_setup.core.diagnosis.explain.rights import acting_as, controlling_user
from cluster_setup.core.shell import sh
from cluster_setup.features.mpi.explain import mca_lines
from cluster_setup.features.mpi.survey import Mpi
from cluster_setup.features.ssh import routes


def _selects(variable: str, value: str, interface: str, address: str) -> bool:
    """Return whether the variable's value lets its library use this interface."""
    if variable == "NCCL_SOCKET_IFNAME":
        names = value.lstrip("^=").split(",")
        listed = interface in names if "=" in value[:2] else interface.startswith(tuple(names))
        return listed != value.startswith("^")
    return any(item == interface or _in_subnet(item, address) for item in value.split(","))


def _in_subnet(subnet: str, address: str) -> bool:
    try:
        return IPv4Address(address) in IPv4Network(subnet, strict=False)
    except ValueError:
        return False


def _interfaces(run: CheckRun) -> Observations:
    logins, skipped = routes.login_fields(run)
    yield skipped
    holders = Counter(address for node in run.nodes for address in run.facts[node].addresses)
    for node, values in logins.items():
        facts = run.facts[node]
        mpi = values.get("OMPI_MCA_btl_tcp_if_include") or values.get("mca-btl_tcp_if_include")
        pins = {name: values.get(name) for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
        pins["btl_tcp_if_include"] = mpi
        # Others may have built their cluster on a second network, with an address of its own on each node.
        usable = {
            address: name
            for address, name in facts.interfaces.items()
            if address == facts.address or (not run.managed and holders[address] == 1)
        }
        for variable, value in pins.items():
            if (
                value
                and usable
                and not any(_selects(variable, value, name, address) for address, name in usable.items())
            ):
                yield _wrong_pin(run, node, variable, value)
        shared = [address for address in facts.addresses if holders[address] > 1]
        excludes = "mca-btl_tcp_if_exclude" in values or "OMPI_MCA_btl_tcp_if_exclude" in values
        if shared and not mpi and not excludes:
            cause = f"Open MPI is free to use {shared[0]}, which other nodes have too, so ranks will dial themselves"
            yield _pin_mpi(run, Symptom("duplicate-bridge-address", (node,), cause, is_cause=not run.managed))


def _pin_mpi(run: CheckRun, symptom: Symptom) -> Symptom:
    """Add to the symptom the fix that pins Open MPI to the cluster's subnet."""
    (node,) = symptom.nodes
    file = run.facts[node][Mpi].parameters
    pins = [f"{part}_tcp_if_include = {run.facts[node].subnet}" for part in ("btl", "oob")]
    if not (editor := controlling_user(run, node, file)):
        return replace(symptom, advice=f"Add `{pins[0]}` and `{pins[1]}` to {file}.")
    command = sh(r"printf '%s\n' {pins} | {append}", pins=pins, append=acting_as(editor, "tee", "-a", file))
    return replace(symptom, commands=(command,))


def _wrong_pin(run: CheckRun, node: str, variable: str, value: str) -> Symptom:
    """Report a variable that selects the wrong interface, with the lines that set it if they can be found."""
    facts = run.facts[node]
    cause = f"{variable} is {value}, but the cluster address {facts.address} is on {facts.interface}"
    settings = [line for search in (login_lines, mca_lines) for line in search(run, node, rf"{variable}\s*=")]
    if lines := [line for line in settings if value in line.text]:
        commands = tuple(line.comment_out for line in lines)
        return Symptom("wrong-nic", (node,), cause, "\n".join(map(str, lines)), commands=commands, is_cause=True)
    return Symptom("wrong-nic", (node,), cause, advice=f"Set {variable} to {facts.interface} in {run.user}'s logins.")


CHECK = Check("interfaces", _interfaces, stages=("mpi",), order=110, blocks_training=True)
