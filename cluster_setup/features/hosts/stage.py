"""Set host names, and write an /etc/hosts in which every node's name resolves to its cluster address."""

from collections import defaultdict
from collections.abc import Iterator

from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.file import File, text_of, write_script
from cluster_setup.core.resources.resource import NOTHING, Ensure, Resource
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import Shell, lines, sh
from cluster_setup.core.stage import NodeContext, Stage, jobs_on_dropped_nodes
from cluster_setup.core.survey import Survey
from cluster_setup.features.hosts.names import hostnames, hosts_lines, node_addresses
from cluster_setup.features.hosts.resources import HostsBlock
from cluster_setup.features.hosts.survey import HOSTS, HostsFacts

_LOOPBACK_HOSTNAME = r"/^127\.[0-9.]+\s.*\{\{ *(fqdn|hostname) *\}\}/"


def _names(context: NodeContext) -> Iterator[Resource]:
    entries, hostname = hosts_lines(context.survey), hostnames(context.survey)[context.node.name]
    jobs = jobs_on_dropped_nodes(context.survey) if context.is_head else NOTHING
    # A node that has left must still resolve its own name.
    yield HostsBlock(HOSTS, entries, top=True, membership=True, in_use_by=jobs, permanent=True)
    if context.facts[HostsFacts].cloud_init:
        yield from _restrain_cloud_init(context.distro.cloud_init_hosts_template, entries)
    write = write_script("/etc/hostname", f"{hostname}\n", sh('chmod 644 "$new"'))
    yield Ensure(
        f"set the host name to {hostname}",
        test=sh('[ "$(uname -n)" = {hostname} ]', hostname=hostname),
        fix=lines(write, sh("hostname {hostname}", hostname=hostname)),
        path="/etc/hostname",
        loads=sh("hostname --file /etc/hostname"),
    )


def _restrain_cloud_init(template: str, entries: tuple[str, ...]) -> Iterator[Resource]:
    """Yield what keeps cloud-init from undoing our host name and /etc/hosts at the next boot."""
    settings = text_of("manage_etc_hosts: false", "preserve_hostname: true")
    yield File("/etc/cloud/cloud.cfg.d/99-zz-cluster-setup.cfg", settings)
    # User data overrides that file. So the template from which cloud-init would rewrite /etc/hosts must be right too.
    yield Block(template, entries, top=True, header="## template:", membership=True)
    yield Ensure(
        f"take the host name off loopback in {template}",
        test=sh('[ -z "$(sed -nE {program} {template})" ]', program=f"{_LOOPBACK_HOSTNAME}p", template=template),
        fix=off_loopback(template),
        path=template,
    )


def off_loopback(template: str) -> Shell:
    """Return a command that comments out the template's lines which put the host name on a loopback address."""
    return sh("sed -i -E {program} {template}", program=f"{_LOOPBACK_HOSTNAME}s/^/# /", template=template)


def _duplicate_addresses(survey: Survey) -> Iterator[Finding]:
    holders = defaultdict(list)
    for name, address in node_addresses(survey).items():
        holders[address].append(name)
    for address, names in holders.items():
        if len(names) > 1:
            yield Finding(
                id="address-duplicate",
                nodes=tuple(names),
                cause=f"more than one node has the address {address}",
                fix="If these nodes are one machine, list it once. If they are behind NAT, as under Vagrant, set each "
                "host's `address` to its address on the cluster network.",
            )


STAGE = Stage("hosts", (_names,), preflight=_duplicate_addresses, resurvey=True)
