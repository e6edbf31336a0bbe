"""Preflight's check of the bundle: it is intact, it is for these nodes, and it has what they are about to need."""

from collections.abc import Iterator, Mapping

from cluster_setup.commands.driver.run import Run
from cluster_setup.core.bundle.archive import REMAKE_FIX, Archive
from cluster_setup.core.plan import Plan
from cluster_setup.core.results import Finding


def bundle_findings(run: Run, bundle: Archive, plans: Mapping[str, Plan]) -> list[Finding]:
    """Return a finding if the bundle is damaged, or else one for each node whose changes need what it lacks."""
    run.progress.announce(f"check {bundle.path.name}")
    if damaged := next((name for name in bundle.manifest.members if not bundle.is_intact(name)), None):
        cause, evidence = f"the bundle {bundle.path} is damaged", f"{damaged} does not have its checksum"
        return [Finding(id="bundle-damaged", nodes=(), cause=cause, evidence=evidence, fix="Copy the bundle again.")]
    return [each for name in run.nodes for each in _missing_members(run, bundle, name, plans[name])]


def _missing_members(run: Run, bundle: Archive, name: str, plan: Plan) -> Iterator[Finding]:
    resources, prober = [pending.resource for pending in plan.pending], run.probers[name]
    needs = (need for resource in resources for need in resource.bundled(prober.seen(resource)))
    if missing := dict.fromkeys(need.what for need in needs if need.member not in bundle):
        system, systems = run.survey.facts[name].system, sorted(set(bundle.manifest.systems.values()))
        cause = f"the bundle lacks {'; '.join(missing)}"
        if system not in systems:
            cause = f"the node runs {system}, but the bundle was made for {', '.join(systems)}"
        yield Finding(id="bundle-wrong", nodes=(name,), cause=cause, fix=REMAKE_FIX)
