"""Container images. One node makes a file of each, the others copy that, and Docker or Podman then loads it."""

import json
import os
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from shlex import quote

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.inventory.image import Image
from cluster_setup.resources.downloads import IN_BUNDLE, NETWORK_FIX, RELAY_FIX, RSYNC, Download, Network
from cluster_setup.resources.resource import Bundled, Difference, Resource
from cluster_setup.shell import sh

IMAGES = "/var/lib/cluster-setup/images"
LIST_IMAGES = sh("find {images} -maxdepth 1 -type f -printf '%f=%s,%Ts\\n'", images=IMAGES)
_TIMEOUT = 4 * 3600


def runs_sif(runtime: str) -> bool:
    return runtime in ("apptainer", "singularity")


def pulled_member(image: Image, architecture: str) -> str:
    return f"images/{image.fingerprint}-{architecture}.tar"


def auth_file(image: Image, password: str) -> str:
    """For skopeo, which would otherwise need the password in its command line."""
    host, slash, _ = image.source.removeprefix("docker://").partition("/")
    is_host = slash and ("." in host or ":" in host or host == "localhost")
    token = b64encode(os.fsencode(f"{image.username}:{password}")).decode()
    return json.dumps({"auths": {host if is_host else "docker.io": {"auth": token}} if password else {}})


@dataclass(frozen=True)
class Stored:
    name: str
    image: Image
    runtime: str

    @property
    def file(self) -> str:
        """Its name holds what it was made from, so a changed source is a missing file."""
        return f"{self.name}@{self.image.fingerprint}{self._suffix}"

    @property
    def path(self) -> str:
        return f"{IMAGES}/{self.file}"

    @property
    def link(self) -> str:
        return f"{IMAGES}/{self.name}{self._suffix}"

    @property
    def reference(self) -> str:
        """What the runtime is given."""
        return self.link if runs_sif(self.runtime) else f"localhost/cluster-setup/{self.name}"

    @property
    def _suffix(self) -> str:
        return ".sif" if runs_sif(self.runtime) else ".tar"

    def probe(self) -> Script:
        return Script(f"[ ! {self.link} -ef {self.path} ] || stat -c %s,%Y {self.path}")

    def made_by(self, command: str) -> str:
        """`command` writes "$new", and may use $TMPDIR."""
        return f"""mkdir -p {IMAGES}; exec 9<{IMAGES}; flock 9
            export TMPDIR={IMAGES}/.work; new=$TMPDIR/image{self._suffix}; rm -rf $TMPDIR; mkdir -m 700 $TMPDIR
            ({command}
            ) 9<&- || {{ rm -rf $TMPDIR; exit 1; }}
            chmod 644 $new; mv $new {self.path}; ln -sfn {self.file} {self.link}; rm -rf $TMPDIR
            find {IMAGES} -maxdepth 1 -name '{self.name}@*' ! -name {self.file} -delete"""


@dataclass(frozen=True)
class FetchedImage(Resource):
    stored: Stored
    network: Network
    address: str
    architecture: str

    def probe(self) -> Script:
        return self.stored.probe()

    def compare(self, seen: str) -> Difference | None:
        return None if seen else Difference(f"fetch the image {self.stored.name}")

    def bundled(self, seen: str) -> Iterable[Bundled]:
        return [Bundled(each.member, f"the image {self.stored.name}") for each in self._file.bundled]

    def apply(self, node: Remote, seen: str) -> None:
        stored, image = self.stored, self.stored.image
        if image.in_registry and not self.network.bundle:
            command = self._pull()
        else:
            file = self._file.deliver(node, self.address, None)
            command = f"mv {file} $new"
            if runs_sif(stored.runtime) and not image.is_sif:
                command = f"""tar -tf {file} | grep -qx manifest.json && kind=docker || kind=oci
                    {self._build} $new $kind-archive:{file} && rm {file}"""
        fix = f"Check container_images.{stored.name}: its `source`, `plain_http` and login. If a site was not reached:"
        node.check(self.network.preamble + stored.made_by(command), _TIMEOUT, fix=f"{fix} {NETWORK_FIX}")

    @property
    def _file(self) -> Download:
        image = self.stored.image
        source = IN_BUNDLE + pulled_member(image, self.architecture) if image.in_registry else image.source
        return Download(source, image.sha256, self.network, ".image")

    @property
    def _build(self) -> str:
        return f"{self.stored.runtime} build --disable-cache"

    def _pull(self) -> str:
        """By tools that need no daemon, so that Docker's configuration stays as it is."""
        image, prefix = self.stored.image, self.stored.runtime.upper()
        password = os.environ.get(image.password_env or "", "")
        if image.password_env and not password:
            # The name is left out, since it may be the password itself.
            cause = f"the variable that container_images.{self.stored.name}.password_env names is not set"
            raise NodeError(cause, fix="Set it on the controller, and provision again.")
        if runs_sif(self.stored.runtime):
            login = f"export {prefix}_DOCKER_USERNAME={quote(image.username or '')}"
            login += f" {prefix}_DOCKER_PASSWORD={quote(password)}\n"
            plain = f"{prefix}_NOHTTPS=1 " if image.plain_http else ""  # The option's name varies.
            return f"{login if password else ''}{plain}{self._build} $new {image.source}"
        verify = "false" if image.plain_http else "true"
        return f"""printf %s {quote(auth_file(image, password))} >$TMPDIR/auth.json
            skopeo --tmpdir $TMPDIR copy --authfile $TMPDIR/auth.json --src-tls-verify={verify} \
                {image.source} docker-archive:$new:{self.stored.reference}"""


@dataclass(frozen=True)
class CopiedImage(Resource):
    stored: Stored
    address: str
    origin: str
    origin_address: str
    stamp: str | None
    """The size and time of the origin's file. None: it has yet to fetch it."""

    def probe(self) -> Script:
        return self.stored.probe()

    def compare(self, seen: str) -> Difference | None:
        what = f"copy the image {self.stored.name} from {self.origin}"
        return None if seen.strip() == self.stamp else Difference(what)

    def apply(self, node: Remote, seen: str) -> None:
        if self.stamp is None:
            fix = f"Let {self.origin} fetch it first: mend the error there, and provision again."
            raise NodeError(f"{self.origin} does not have it", fix=fix, id="stage-missing")
        with node.fleet.relay(self.stored.path, self.address, self.origin_address) as holder:
            node.check(self.stored.made_by(f"{RSYNC} {holder}:{self.stored.path} $new"), _TIMEOUT, fix=RELAY_FIX)


@dataclass(frozen=True)
class LoadedImage(Resource):
    """In Docker's store, or in one user's of Podman. A second tag tells which file it came from."""

    stored: Stored
    user: str

    def probe(self) -> Script:
        tags = " ".join(self._tags)
        return Script(f"{self._runtime} image inspect --format '{{{{.Id}}}}' {tags} 2>/dev/null || true", 60)

    def compare(self, seen: str) -> Difference | None:
        ids, whose = seen.split(), f"{self.user}'s " if self.stored.runtime == "podman" else ""
        what = f"load the image {self.stored.name} into {whose}{self.stored.runtime}"
        return None if len(ids) == 2 and ids[0] == ids[1] else Difference(what)

    def apply(self, node: Remote, seen: str) -> None:
        node.check(
            f"""said=$({self._runtime} load --input {self.stored.path})
            loaded=$(echo "$said" | sed -n 's/^Loaded image[^:]*: *//p' | head -n 1 | cut -d , -f 1)
            for tag in {" ".join(self._tags)}; do {self._runtime} tag "$loaded" $tag; done""",
            timeout=_TIMEOUT,
        )

    @property
    def _tags(self) -> tuple[str, str]:
        return f"{self.stored.reference}:latest", f"{self.stored.reference}:{self.stored.image.fingerprint}"

    @property
    def _runtime(self) -> str:
        """Podman finds a user's store by the variables of a login."""
        if self.user == "root":
            return self.stored.runtime
        return f"""runuser --login {quote(self.user)} --shell /bin/sh --command 'exec "$0" "$@"' -- podman"""
