"""Probes of one node, batched, and remembered until the node changes."""

from collections.abc import Collection, Iterable, Mapping

from cluster_setup.core.remote import NodeError, Outcome, Remote, Script
from cluster_setup.core.resources.file_probe import FileProbe, JointProbe
from cluster_setup.core.resources.resource import Difference, Resource


class Prober:
    """Runs the probes of one node's resources, and caches their outcomes until a resource is applied."""

    def __init__(self, node: Remote) -> None:
        self.node = node
        self._seen: dict[Script, Outcome] = {}

    def probe(self, resources: Iterable[Resource], hung: Collection[str] = ()) -> None:
        """Run the probes that are not cached, in one round trip.

        Those of the users in `hung`, whose homes do not answer, fail without being run, since they would only time out.
        """
        scripts = [script for script in dict.fromkeys(each.probe() for each in resources) if script not in self._seen]
        self._seen |= {
            each: Outcome(1, "", f"{each.user}'s home does not answer") for each in scripts if each.user in hung
        }
        scripts = [script for script in scripts if script.user not in hung]
        if len((joint := JointProbe(scripts)).members) > 1:
            self._read([joint.script, *(script for script in scripts if not isinstance(script, FileProbe))])
            self._seen |= joint.answers(self._seen.pop(joint.script))
        self._read([script for script in scripts if script not in self._seen])

    def ask(self, questions: Mapping[str, Script]) -> dict[str, Outcome]:
        """Run the survey's scripts. Their outcomes are cached too, so that a probe with the same script is not run."""
        answers = dict(zip(questions, self.node.batch(list(questions.values())), strict=True))
        self._seen |= {questions[name]: answer for name, answer in answers.items() if answer.ok}
        return answers

    def seen(self, resource: Resource) -> str:
        """Return the output of the resource's probe, which is run if need be. Raise NodeError if it failed."""
        self.probe([resource])
        outcome = self._seen[resource.probe()]
        if not outcome.ok:
            raise NodeError(
                f"{resource.writes() or 'the state of the node'} could not be examined",
                outcome.complaint,
                "Remove the cause that is shown. If nothing answers, look for a hung mount; `--only nfs` mends ours.",
                id="probe-failed",
            )
        return outcome.stdout

    def compare(self, resource: Resource) -> Difference | None:
        return resource.compare(self.seen(resource))

    def apply(self, resource: Resource) -> None:
        seen = self.seen(resource)
        self._seen.clear()
        resource.apply(self.node, seen)

    def _read(self, scripts: list[Script]) -> None:
        self._seen.update(zip(scripts, self.node.read(scripts), strict=True))
