"""Everything that would be sent to a node for a resource, as text."""

import re
from base64 import b64decode
from contextlib import suppress
from types import SimpleNamespace

from cluster_setup.core.remote import NodeError, Outcome, Remote, Script
from cluster_setup.core.remote.once import Once
from cluster_setup.core.remote.relay import Relay

# The answers of probes that find nothing. The first that a resource can read is taken.
_ABSENT = ("", "gid=\nids=\nentry=\nActiveState=inactive\nUnitFileState=disabled\n")
_STRICT_SSHD = "permitrootlogin no\npasswordauthentication no\npubkeyauthentication yes\n"


class RecordingNode:
    """Notes each script, and answers that it went well. It has no file that is asked about."""

    name = "node"
    run, check = Remote.run, Remote.check

    def __init__(self):
        self.sent = []
        self.fleet = _Fleet(self)

    def batch(self, scripts):
        self.sent += scripts
        return [Outcome(int(script.text.startswith("test -f"))) for script in scripts]

    def upload(self, source, target):
        self.sent.append(Script(f"(an upload to {target})"))


class _Fleet(SimpleNamespace):
    def __init__(self, node):
        super().__init__(node=node, once=Once())

    def __getitem__(self, name):
        return self.node

    def relay(self, item, origin):
        return Relay(origin, lambda _: True)


def show_script(title, script):
    """Files travel in base64, and are shown as their text."""

    def decoded(match):
        return f"content=<<<\n{b64decode(match[1]).decode()}>>>"

    text = re.sub(r"(?m)^content=([A-Za-z0-9+/=]+)$", decoded, script.text)
    return f"--- {title}, as {script.user}, within {script.timeout} s\n{text}\n"


def show_resource(resource):
    seen, difference = _first_readable(resource)
    traits = ("membership", "for_user", "volatile", "derived")
    parts = [
        f"=== {difference.what if difference else 'nothing to do'}\n",
        f"writes={resource.writes()} {' '.join(f'{name}={getattr(resource, name)}' for name in traits)}\n",
        f"space={resource.space()}\n",
        show_script("probe", resource.probe()),
    ]
    for title, text in {"in use by": resource.in_use_by, "reload": resource.reload()}.items():
        parts += [show_script(title, Script(text))] if text else []
    parts += [show_script("requirement", need.script) for need in resource.requirements(seen)]
    node = RecordingNode()
    with suppress(NodeError, LookupError, ValueError):  # Some go on only after a real answer.
        resource.apply(node, seen)
    return "".join(parts + [show_script("apply", script) for script in node.sent])


def _first_readable(resource):
    for seen in _ABSENT:
        with suppress(LookupError, ValueError):
            return seen, resource.compare(seen)
    return _STRICT_SSHD, resource.compare(_STRICT_SSHD)
