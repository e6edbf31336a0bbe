"""Changes to a list of nodes, sent as the lines that differ.

Every node has the same list, so one node's copy shows what all of them need. Sent whole, the lists would make the
traffic of adding a node grow with the square of the cluster.
"""

import re
from difflib import SequenceMatcher

from cluster_setup.core.shell import Shell, lines, sh_file, words

_MOST_HUNKS = 50
"""More hunks than this are sent as one, since each makes the node start two programs."""


def hunks_between(old: str, new: str) -> Shell:
    """Return the calls of patch.sh's `hunk` that turn one text into the other."""
    before, after = (re.findall(r".*\n|.+", text) for text in (old, new))
    changes = [span for tag, *span in SequenceMatcher(None, before, after).get_opcodes() if tag != "equal"]
    if len(changes) > _MOST_HUNKS:
        changes = [[changes[0][0], changes[-1][1], changes[0][2], changes[-1][3]]]
    return lines(*(words("hunk", start, end, "".join(after[first:last])) for start, end, first, last in changes))


def patching(hunks: Shell, expected: str, block: tuple[str, str] | None = None) -> Shell:
    """Return what `write_script` needs to patch a file. It fails unless the result has the digest `expected`.

    With `block`, the starts of two lines, that is the digest of the lines between them, and no other line may change.
    """
    span = "/^{}/,/^{}/".format(*block) if block else "1,$"
    ours, theirs = words("sed", "-n", f"{span}p"), words("sed", f"{span}d")
    begin = block[0] if block else ""
    return sh_file(__name__, "patch.sh", hunks=hunks, expected=expected, begin=begin, ours=ours, theirs=theirs)
