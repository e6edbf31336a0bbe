"""A clue in words. Nothing here shows a digest, a secret or a user's own lines."""

import re
from collections.abc import Iterator

from cluster_setup.core.text import excerpt
from cluster_setup.features.causes.clues import Clue
from cluster_setup.features.causes.snapshot import FILE_KINDS

_SUBJECTS = {
    "attribute": "{}",
    "cgroup": "{}",
    "daemon": "{}",
    "firewall": "the firewall's rule `{}`",
    "kernel": "the kernel's {}",
    "limit": "the job user's {}",
    "link": "the interface {}",
    "listener": "the listener on port {}",
    "module": "the kernel's module {}",
    "mount": "the mount on {}",
    "route": "the network's setting `{}`",
    "step": "a Slurm step's {}",
    "sysctl": "the kernel's setting {}",
    "variable": "the job user's variable {}",
}
_SECRET = re.compile(
    r"(?i)((?:pass(?:w(?:or)?d|phrase)?|secret|token|key|credentials?|bindpw)\w*[\"']?\s*[=:]\s*|\b(?:password|bindpw|bearer)\s+)\S.*"
    r"|(?<![\w/.-])(?=\S*\d)[A-Za-z0-9+_=-]{24,}|eyJ\S+"
)


def masked(text: str) -> str:
    """Return one line without what may be a secret: a URL's login or query, a password's value, or a long token."""
    line = re.sub(r"(https?://[^/\s]+/)\S+", r"\1***", excerpt(text, 1))
    return _SECRET.sub(lambda match: f"{match[1] or ''}***", line)[:200]


def statement(clue: Clue) -> str:
    """Say what the node has, as a clause."""
    kind, name = clue.key.kind, masked(clue.key.name) if clue.key.kind == "firewall" else excerpt(clue.key.name, 1)
    if kind in FILE_KINDS:
        return f"{name} {_of_file(clue)}"
    subject = _SUBJECTS.get(kind, f"the {kind} {{}}").format(name)
    if clue.value is None:
        return f"{subject} is missing"
    if clue.value.startswith("hidden "):
        return f"{subject} {'has another value' if clue.expected else 'is set'}"
    if kind == "mount" and clue.expected:
        ours, theirs = (re.split("[ ,]", each) for each in (clue.value, clue.expected))
        only = [",".join(each for each in one if each not in other) for one, other in ((ours, theirs), (theirs, ours))]
        return f"{subject} has {masked(only[0]) or 'nothing'} in place of {masked(only[1]) or 'nothing'}"
    return f"{subject} is {masked(clue.value)}" + (f", not {masked(clue.expected)}" if clue.expected else "")


def evidence(clue: Clue) -> Iterator[str]:
    """Yield the statement with what it rests on, and then the lines of a file."""
    grounds = [f"unlike {clue.peer}" if clue.peer else "", f"changed since {clue.since}" if clue.since else ""]
    yield f"{clue.node}: {statement(clue)} ({'; '.join(filter(None, grounds))})"
    for line in clue.lines[:3]:
        yield f"  {line.file}:{line.number}" + ("" if line.is_private else f": {masked(line.text)}")


def _of_file(clue: Clue) -> str:
    if clue.value is None:
        return "is missing"
    if clue.expected is None:
        return "is new" if clue.since and clue.peer else "is there" if clue.peer else "is new or altered"
    mode, owner, file_type, *content = clue.value.split(maxsplit=3)
    good_mode, good_owner, good_type, *good_content = clue.expected.split(maxsplit=3)
    if file_type == "l" and content != good_content:
        return f"is a link to {masked(''.join(content))}"
    if file_type != good_type:
        return "is another kind of file"
    if (mode, owner) != (good_mode, good_owner):
        return f"has mode {mode} and owner {owner}, not {good_mode} and {good_owner}"
    return f"differs at line {clue.lines[0].number}" if clue.lines else "has other content"
