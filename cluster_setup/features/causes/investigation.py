"""The search for the cause of one symptom."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cluster_setup.core.diagnosis.check import PROVISION, Phase, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import find_lines
from cluster_setup.core.diagnosis.hooks import PUBLIC_TREES
from cluster_setup.core.diagnosis.ranking import DRIFT
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, words
from cluster_setup.features.causes import record, replay, snapshot, wording
from cluster_setup.features.causes.clues import CONCERNED, Clue, Step, find_clues, is_likely, is_named
from cluster_setup.features.causes.record import Past
from cluster_setup.features.causes.snapshot import FILE_KINDS, Snapshot
from cluster_setup.features.causes.undo import undo_commands
from cluster_setup.features.packages.explain import damaged_package

_MOST_SUSPECTS, _MOST_PEERS = 6, 3
_READ_CLOSELY, _SHOWN = 8, 3
"""How many of a node's best clues are compared line by line, and how many clues a finding shows."""
_SOFTWARE = ("/usr", "/opt")
_HAS_NO_SETTINGS = re.compile(r"/\.ssh/(?!config$|rc$|environment$)|\.py$|/bin/|/site-packages/|shadow|\.(key|pem)$")
"""Keys, passwords and programs. Their lines are never read."""


@dataclass(frozen=True)
class Case:
    """All that was found for one symptom."""

    symptom: Symptom
    clues: Sequence[Clue]
    said: dict[str, Sequence[str]]
    """By node, the failed system calls and the lines of its logs which no healthy peer has."""


@dataclass
class Investigator:
    """Searches for the cause of each symptom that it is called with, and keeps the evidence for `--support`."""

    run: CheckRun
    is_thorough: bool = False
    """Whether to gather evidence even where the cause is known."""
    cases: list[Case] = field(default_factory=list)

    def __call__(self, symptom: Symptom, edits: Sequence[Symptom]) -> Symptom:
        """Return the symptom with its likeliest cause, or with the best differences if the cause is not known.

        `edits` are the drift in our own files. They count as the cause, unless a likely one would outlast `provision`.
        """
        is_explained = symptom.is_cause or symptom.check == DRIFT
        if (is_explained and not self.is_thorough) or not self._examinable(symptom.nodes):
            return symptom
        self.run.announce(f"looking for the cause on {', '.join(symptom.nodes[:3])}")
        self.cases.append(case := self._gather(symptom))
        if is_explained or (edits and not (is_likely(case.clues) and _outlasts(case.clues[0], edits))):
            return symptom
        return self._conclude(case)

    def _examinable(self, nodes: Sequence[str]) -> list[str]:
        return [node for node in dict.fromkeys(nodes) if node in self.run.nodes and node not in self.run.lost]

    def _peers(self, symptom: Symptom) -> list[str]:
        """Return the nodes to compare with: those without an error, or else those without this symptom.

        The head differs from workers in many harmless ways, so it is used only if there are fewer than two of them.
        """
        run = self.run
        failing = {node for each in run.symptoms if each.severity == "error" for node in each.nodes}
        others = self._examinable([node for node in run.nodes if node not in symptom.nodes])
        found = [node for node in others if node not in failing] or others
        workers = [node for node in found if node != run.head]
        return workers[:_MOST_PEERS] if len(workers) > 1 else sorted(found, key=lambda node: node == run.head)

    def _gather(self, symptom: Symptom) -> Case:
        """Collect and rank the clues of the nodes at fault, and with a lower score those of the others involved."""
        run = self.run
        check = next((each for each in run.checks if each.name == symptom.check), None)
        suspects = self._examinable([*symptom.nodes, *symptom.involves])[:_MOST_SUSPECTS]
        healthy = self._peers(symptom)
        nodes = list(dict.fromkeys([*suspects, *healthy]))
        traces = replay.collect(run, check, nodes)
        pasts = record.load(run, suspects, of_training=bool(check and check.phase == Phase.TRAINING))
        snapshots = snapshot.take(run, nodes)
        self._add_software(snapshots, pasts)
        clues, said = [], {}
        for node in (node for node in suspects if node in snapshots):
            good = [each for each in healthy if each != node and each in snapshots]
            peers = {each: snapshots[each] for each in good or snapshots if each != node}
            own = traces.get(node, replay.Trace()).without(traces[each] for each in good if each in traces)
            text = "\n".join([symptom.cause, symptom.evidence, *own.lines, own.output])
            step, said[node] = Step(check.concerns if check else "", text, own.touched), own.lines
            found = find_clues(node, snapshots[node], peers, bool(good), pasts.get(node), step)
            found[:_READ_CLOSELY] = [
                self._with_lines(clue, found[:_READ_CLOSELY], step) for clue in found[:_READ_CLOSELY]
            ]
            clues += found if node in symptom.nodes else [replace(clue, score=clue.score - 1) for clue in found]
        return Case(symptom, sorted(clues, key=lambda clue: -clue.score), said)

    def _add_software(self, snapshots: dict[str, Snapshot], pasts: dict[str, Past]) -> None:
        """Add the programs and libraries that have changed on any suspect. All of them would be too many to compare."""
        trees = [*_SOFTWARE, *(tree for tree in PUBLIC_TREES.gather(self.run) if not tree.startswith(("/opt", "/run")))]
        changed = self.run.ask(lambda node: snapshot.changed_software_script(trees, pasts[node].time), pasts)
        paths = {line for outcome in changed.values() for line in outcome.stdout.split("\n") if line.startswith("/")}
        if paths := {path for path in paths if not re.match(r"/usr/local/s?bin", path)}:
            for node, outcome in self.run.ask(snapshot.software_script(sorted(paths)), snapshots).items():
                snapshots[node].add(snapshot.complete_output(outcome), ["installed"])

    def _with_lines(self, clue: Clue, others: Sequence[Clue], step: Step) -> Clue:
        """Return the clue with the lines of its file that the peer lacks.

        If they name the item of one of the `others`, the file probably sets that, and so ranks above it.
        """
        kind, path = clue.key
        if kind not in ("file", "home") or not (clue.peer and clue.value) or _HAS_NO_SETTINGS.search(path):
            return clue
        mode, owner, file_type, *_ = clue.value.split()
        if file_type != "f" or not (clue.expected or clue.value).startswith(f"{mode} {owner} f "):
            return clue  # It may have been private on the peer.
        reader = self.run.user if kind == "home" else "nobody"  # What anyone can read is no secret.
        ours, theirs = (find_lines(self.run, node, words(path), "", user=reader) for node in (clue.node, clue.peer))
        if clue.expected and not theirs and kind == "file" and not self._can_read(clue.peer, path, reader):
            return clue
        lines = [line for line in ours if line.text not in {each.text for each in theirs}]
        if quoted := re.findall(rf"(?m)^{re.escape(path)}:(\d+)", step.said):  # Then the other lines are harmless.
            lines = [line for line in lines if str(line.number) in quoted]
        text = "\n".join(line.text for line in lines)
        sets = [each.score for each in others if each is not clue and is_named(each.key, text)]
        is_concerned = step.concerns and re.search(step.concerns, text, re.IGNORECASE)
        score = max([clue.score + CONCERNED // 2 * bool(is_concerned), *(each + 1 for each in sets)])
        # Where a line has replaced another, commenting it out would not restore that.
        is_added = all(line.text in {each.text for each in ours} for line in theirs)
        return replace(
            clue,
            score=score,
            has_bearing=clue.has_bearing or bool(sets),
            lines=tuple(lines),
            only_adds=is_added and len(lines) <= 5,
        )

    def _can_read(self, node: str, path: str, user: str) -> bool:
        return self.run.on(node, words("test", "-r", path), user).ok

    def _conclude(self, case: Case) -> Symptom:
        """Return the symptom with the best clue as its cause and fix, or with the best few as evidence alone."""
        symptom = case.symptom
        distinct = list({clue.key: clue for clue in reversed(case.clues)}.values())
        best = sorted(distinct, key=case.clues.index)[:_SHOWN]
        speakers = [best[0].node] if is_likely(best) else case.said
        said = [f"{node} says: {line}" for node in speakers for line in case.said[node][-2:]][:_SHOWN]
        differences = [line for clue in best for line in wording.evidence(clue)]
        if damaged := self._damaged_package(case, best[0] if is_likely(best) else None):
            return damaged
        if not is_likely(best):
            verdict = "These differ most, and may be harmless:" if best else "Nothing was found to differ."
            evidence = [symptom.evidence, *said, f"The cause is not known. {verdict}", *differences]
            return replace(symptom, evidence="\n".join(filter(None, evidence)))
        same = [clue for clue in case.clues if clue.key == best[0].key and clue.score == best[0].score]
        commands = [Command((clue.node,), each) for clue in same for each in undo_commands(self.run, clue)]
        by_hand = f"Make that the same as on {best[0].peer}." if best[0].peer else "Put that back as it was."
        # A restart is still needed after the undoing. A rebuild helps only with a file of a conda environment.
        is_rebuilt = not commands and best[0].key.kind == "installed" and "/envs/" in best[0].key.name
        if is_rebuilt and symptom.advice:
            by_hand = symptom.advice
        after = symptom.commands if is_rebuilt or PROVISION not in symptom.commands else ()
        return replace(
            symptom,
            nodes=tuple(clue.node for clue in same),
            cause=f"{symptom.cause}, most likely because {wording.statement(best[0])}",
            evidence="\n".join(filter(None, [symptom.evidence, *said, *differences])),
            advice="If that is not meant to be so, undo it." if commands else by_hand,
            commands=(*commands, *(_on(symptom.nodes, each) for each in after)),
            is_cause=True,
        )

    def _damaged_package(self, case: Case, likeliest: Clue | None) -> Symptom | None:
        """Blame a damaged package, if it has the likeliest clue's file or no clue is likely. Its fix is simple."""
        if likeliest and likeliest.key.kind != "installed":
            return None
        for node in [likeliest.node] if likeliest else self._examinable(case.symptom.nodes)[:_MOST_SUSPECTS]:
            damaged = damaged_package(self.run, node, case.symptom)
            if damaged and (not likeliest or f"{likeliest.key.name} (from " in damaged.evidence):
                return damaged
        return None


def _outlasts(clue: Clue, edits: Sequence[Symptom]) -> bool:
    """Return whether the clue is a file that would still differ once these edits are undone."""
    undone = "\n".join(f"{each.cause}\n{each.evidence}" for each in edits)
    is_ours = clue.key.name in undone and all(line.text in undone for line in clue.lines)
    return clue.key.kind in FILE_KINDS and not is_ours


def _on(nodes: tuple[str, ...], command: Command | Shell) -> Command:
    return command if isinstance(command, Command) else Command(nodes, command)
