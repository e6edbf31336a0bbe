"""Check that on every node, every node's names resolve to that node, and localhost to loopback."""

import re
from collections import defaultdict

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import find_lines
from cluster_setup.core.diagnosis.explain.paths import blocked_path
from cluster_setup.core.diagnosis.hooks import PUBLIC_PATHS
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import Shell, sh, sh_file, words
from cluster_setup.core.survey.survey import short_name
from cluster_setup.features.hosts.cloud_init import off_loopback
from cluster_setup.features.hosts.resources import LOCALHOST, LOOPBACK
from cluster_setup.features.hosts.survey import HOSTS, HostsFacts


def _resolution(run: CheckRun) -> Observations:
    owners = {run.label(node): node for node in run.nodes}

    def names(node: str) -> dict[str, str]:
        return owners | {run.facts[node].hostname: node}

    def script(node: str) -> Script:
        return Script(sh_file(__name__, "resolve.sh", names=[*names(node), LOCALHOST]), user=run.user)

    for node, outcome in run.ask(script).items():
        if not outcome.ok:
            yield Skipped([node], f"{run.user} could not look up all names")
        wrong = {}
        with run.reading(node):
            for name, *found in map(str.split, outcome.stdout.splitlines()):
                if name not in names(node):
                    if not found or not found[0].startswith("127."):
                        wrong[name] = (found, LOOPBACK)
                    continue
                facts = run.facts[names(node)[name]]
                right = [facts.address] if run.managed else facts.addresses
                if not found or found[0] not in right or any(address.startswith("127.") for address in found):
                    wrong[name] = (found, facts.address)
        if wrong:
            yield _explain(run, node, wrong)
    yield from _duplicates(run)
    if not run.managed:
        yield from _cloud_init(run)


def _explain(run: CheckRun, node: str, wrong: dict[str, tuple[list[str], str]]) -> Symptom:
    """Find out why names resolve wrongly. `wrong` has, by name, the addresses found and the right one."""
    name, (found, address) = next(iter(wrong.items()))
    if found == ["slow"]:
        id, cause = "name-slow", f"looking up {name} takes several seconds"
    elif address != LOOPBACK and (loopback := [ip for ip in found if ip.startswith("127.")]):
        id, cause = "hostname-loopback", f"{name} resolves to the loopback address {loopback[0]}, not only to {address}"
    else:
        id = "name-wrong"
        cause = f"{name} resolves to {found[0]}, not to {address}" if found else f"{name} does not resolve"
    if name == run.facts[node].hostname != run.label(node):
        cause = f"the node's host name is {name}, and {cause}"
    if blocked := blocked_path(run, node, run.user, ["/etc/hosts", "/etc/nsswitch.conf"], cause):
        return blocked
    for line in find_lines(run, node, sh("/etc/nsswitch.conf"), r"^hosts:(?!\s*files\b)"):
        cause = f"{cause}, since {line.place} does not put /etc/hosts first"
        return Symptom(id, (node,), cause, str(line), commands=(line.edit("s/hosts:/hosts: files/"),), is_cause=True)

    pattern = rf"\s({'|'.join(map(re.escape, wrong))})(\s|$)"
    lines = find_lines(run, node, sh("/etc/hosts"), pattern, ours=True)
    commands = []
    for name, (_, address) in wrong.items():
        literal = re.sub(r"[^\w-]", r"\\\g<0>", name)
        # In one edit, so that a failure cannot leave the name without a line.
        remove, add = rf"s/\s{literal}(\s|$)/\1/I", f"$a {address} {name}"
        commands.append(words("sed", "-i", "-E", "-e", remove, "-e", add, "/etc/hosts"))
    evidence = "\n".join(map(str, lines[:6])) or f"/etc/hosts has no line for {', '.join(list(wrong)[:6])}"
    return Symptom(id, (node,), cause, evidence, commands=tuple(commands), is_cause=not run.managed)


def _duplicates(run: CheckRun) -> Observations:
    holders = defaultdict(list)
    for node in run.nodes:
        holders[short_name(run.facts[node].hostname).lower()].append(node)
    for hostname, nodes in holders.items():
        for node in nodes if len(nodes) > 1 else ():
            if short_name(run.label(node)).lower() != hostname:
                twin = next(other for other in nodes if other != node)
                cause = f"the node's host name, {hostname}, is also that of {twin}"
                rename = sh("hostname {name} && echo {name} >/etc/hostname", name=run.label(node))
                yield Symptom("hostname-duplicate", (node,), cause, commands=(rename,))


def _cloud_init(run: CheckRun) -> Observations:
    """Warn where cloud-init will rewrite /etc/hosts without the nodes' names.

    Its user data overrides its configuration files and cannot be edited, so the fix changes its hosts template.
    """
    files = sh("/etc/cloud/cloud.cfg /etc/cloud/cloud.cfg.d/*.cfg /var/lib/cloud/instance/cloud-config.txt")
    for node in (node for node in run.nodes if run.facts[node][HostsFacts].cloud_init):
        lines = find_lines(run, node, files, r"^manage_etc_hosts:", ours=True)
        if not lines or not re.search(r"(?i):\s*(true|yes|on|template)", lines[-1].text):
            continue
        templates = run.facts[node][HostsFacts].hosts_templates
        if commands := tuple(command for template in templates for command in _template_fix(run, node, template)):
            cause = "cloud-init will rewrite /etc/hosts at the next boot, without the nodes' names"
            yield Symptom(
                "cloud-init-hosts", (node,), cause, str(lines[-1]), commands=commands, is_cause=True, severity="warning"
            )


def _template_fix(run: CheckRun, node: str, template: str) -> tuple[Shell, ...]:
    """Return the commands that give a hosts template the nodes' names, or none if it has them."""
    listed = run.on(node, words("cat", template)).stdout.split()
    missing = [f"{run.facts[peer].address} {run.label(peer)}" for peer in run.nodes if run.label(peer) not in listed]
    add = sh(r"printf '%s\n' {missing} >>{template}", missing=missing, template=template)
    return (add, off_loopback(template)) if missing else ()


CHECK = Check(
    "names",
    _resolution,
    stages=("hosts",),
    order=20,
    blocks_training=True,
    concerns=r"hosts?\b|resolv|nss|gai\.conf",
    replay=lambda run, node: words("getent", "ahosts", run.label(node)),
)
DIAGNOSIS = Diagnosis((CHECK,), hooks=(PUBLIC_PATHS.always(HOSTS),))
