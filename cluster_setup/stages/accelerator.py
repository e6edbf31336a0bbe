"""Accelerators are not set up, and no job uses them. So say where they are, lest a passed smoke job mislead."""

from collections.abc import Iterator

from cluster_setup.results import Finding
from cluster_setup.stages.stage import Stage
from cluster_setup.survey import Survey


def _unproven(survey: Survey) -> Iterator[Finding]:
    for node, facts in survey.present:
        if facts.devices and survey.cluster.settings.accelerator == "auto":
            yield Finding(
                id="accelerator-unproven",
                severity="warning",
                nodes=(node.name,),
                cause="its accelerators are unproven: Slurm does not know of them, and the smoke job runs on the CPU",
                evidence=", ".join(facts.devices),
                fix="Test them with a job of your own. Set `accelerator` to `cpu` to silence this.",
            )


STAGE = Stage("accelerator", (), remarks=_unproven)
