"""systemd services that restart only when what they have loaded is out of date.

As a unit starts, a drop-in has it note a digest of its files under /run. So the node itself knows that a restart is
owed, whoever changed the file, and even if the run that changed it was interrupted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.file import File, text_of
from cluster_setup.resources.resource import Difference, Ensure, Resource, fields

_LOADED = "/run/cluster-setup"
_STARTS_AT_BOOT = ("enabled", "static", "alias", "generated")


def _digest_of(paths: Sequence[str]) -> str:
    return f"cat {' '.join(paths)} 2>/dev/null | sha256sum"


@dataclass(frozen=True)
class Service(Resource):
    unit: str
    reads: tuple[str, ...] = ()
    """Its files. The last is our drop-in, without which the service is not yet ours."""
    ready: str = "true"
    """A command that succeeds once the service does its work."""
    volatile = True

    def probe(self) -> Script:
        show = f"systemctl show --property=ActiveState,UnitFileState {self.unit}"
        if not self.reads:
            return Script(show)
        current = f'read -r it 2>/dev/null <{_LOADED}/{self.unit} && [ "$({_digest_of(self.reads)})" = "$it" ]'
        return Script(f"{show} && {{ {current} || echo Stale=$(ls {self.reads[-1]} 2>/dev/null); }}")

    def compare(self, seen: str) -> Difference | None:
        state = fields(seen)
        if state["ActiveState"] != "active":
            return Difference(f"start {self.unit}")
        if "Stale" in state:
            return Difference(f"restart {self.unit}", update=bool(state["Stale"]))
        return None if state["UnitFileState"] in _STARTS_AT_BOOT else Difference(f"enable {self.unit}")

    def follows(self, written: set[str]) -> Difference | None:
        return Difference(f"restart {self.unit}") if written.intersection(self.reads) else None

    def reload(self) -> str:
        if not self.reads:
            return ""
        unit, ready = self.unit, self.ready
        # Without our drop-in it has lost its configuration too, and may well not come up.
        return f"""[ -e {self.reads[-1]} ] || exec systemctl try-restart --no-block {unit}
            systemctl reset-failed {unit} || true; systemctl restart {unit}
            for _ in $(seq 60); do {{ {ready}; }} >/dev/null 2>&1 && exit; sleep 0.5; done; {ready}"""

    def apply(self, node: Remote, seen: str) -> None:
        unit, state = self.unit, fields(seen)
        outcome = node.run(
            f"""set -e
            systemctl daemon-reload
            {":" if state["UnitFileState"] in _STARTS_AT_BOOT else f"systemctl enable --quiet {unit}"}
            systemctl reset-failed {unit} 2>/dev/null || true
            systemctl {"restart" if "Stale" in state else "start"} {unit}
            end=$(($(date +%s) + 60))
            until said=$({{ {self.ready}; }} 2>&1); do
                systemctl is-active --quiet {unit} && [ $(date +%s) -lt $end ] || {{ echo "$said" >&2; exit 1; }}
                sleep 0.2
            done""",
            timeout=240,
        )
        if not outcome.ok:
            log = node.run(f"journalctl --unit {unit} --lines 12 --output cat --no-pager").complaint
            fix = f"Remove the cause that is shown (more: journalctl -u {unit}), then provision again."
            raise NodeError("it does not come up", f"{outcome.complaint}\n{log}".strip(), fix, id="service-failed")


def service(
    unit: str,
    reads: Sequence[str],
    ready: str,
    old_systemd: bool,
    settings: Sequence[str] = (),
    membership: bool = False,
) -> Iterator[Resource]:
    """A running service that has loaded the files `reads`. `settings` are further lines of its unit."""
    drop_in = f"/etc/systemd/system/{unit}.service.d/cluster-setup.conf"
    files = (*reads, drop_in)
    note = f"mkdir -p {_LOADED}; umask 077; {_digest_of(files)} >{_LOADED}/{unit}"
    as_root = "PermissionsStartOnly=true\nExecStartPre=-" if old_systemd else "ExecStartPre=-+"
    yield File(drop_in, text_of("[Service]", f"{as_root}/bin/sh -c '{note}'", *settings))
    yield Service(unit, files, ready, membership=membership)


def stopped(unit: str) -> Resource:
    return Ensure(
        f"stop and disable {unit}",
        test=f"! systemctl is-active {unit} && ! systemctl is-enabled {unit} 2>/dev/null",
        fix=f"systemctl disable --quiet --now {unit}",
    )
