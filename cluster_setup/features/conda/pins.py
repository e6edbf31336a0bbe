"""Shell text that installs exactly what is pinned, and that reads the pins of what was installed.

A build notes whatever the environment's files cannot tell afterwards. The notes are inside it, so copies have them.
"""

import re
from collections.abc import Iterable, Sequence

from cluster_setup.core.resources.downloads import CURL, curl_config
from cluster_setup.core.shell import Shell, lines, sh, words
from cluster_setup.core.urls import without_secrets
from cluster_setup.features.conda.channels import download_url, file_name
from cluster_setup.features.conda.lock_file import Pins, pip_pin

NOTES = sh('"$env"/.cluster-setup')
# Lists the packages that pip took from an index, which can therefore be asked for again by version.
LIST_PIP = sh(
    """{ grep -slx pip "$env"/lib/python*/site-packages/*.dist-info/INSTALLER || true; } | while read -r each; do
    each=${each%/*}; [ -e "$each/direct_url.json" ] || echo "${each##*/}"; done"""
)
# Unpacks packages into a cache, as Miniconda's installer does. Older condas overlook a .conda file that is packed.
_UNPACK = """
import json, os, sys
from urllib.parse import unquote
from conda_package_handling.api import extract
os.chdir(sys.argv[1]); open("urls.txt", "w").close()
for pin in sys.stdin.read().split():
    url, checksum = pin.split("#")
    channel, name = url.rsplit("/", 1)
    name = unquote(name)
    folder = os.path.abspath(name[: -len(".conda" if name.endswith(".conda") else ".tar.bz2")])
    extract(os.path.abspath(name), folder)
    with open(folder + "/info/index.json", "rb") as index, open(folder + "/info/repodata_record.json", "w") as record:
        origin = dict(url=url, fn=name, channel=channel, subdir=channel.split("/")[-1], sha256=checksum)
        json.dump(dict(json.load(index), size=os.path.getsize(name), **origin), record)
"""
_LIST_CONDA = """
import glob, hashlib, json, sys
for path in glob.glob(sys.argv[1] + "/conda-meta/*.json"):
    with open(path, "rb") as file:
        record = json.load(file)
    if not record.get("sha256"):
        with open(record["package_tarball_full_path"], "rb") as file:
            record["sha256"] = hashlib.sha256(file.read()).hexdigest()
    print("conda={url}#{sha256}".format(**record))
"""


def pip_pins(listed: str) -> tuple[str, ...]:
    """Parse the output of `LIST_PIP` into NAME==VERSION pins."""
    return tuple(sorted({pip_pin(*found) for found in re.findall(r"(\S+)-(\w[\w.+!]*)\.dist-info", listed)}))


def commits(listed: str) -> dict[int, str]:
    """Parse a listing of the notes `commit.N` into each step's commit."""
    return {int(step): commit for step, commit in re.findall(r"commit\.(\d+):(\w+)", listed)}


def fetch_script(pins: Pins, channels: Sequence[str], mirror: str | None, directory: Shell) -> Shell:
    """Return shell text that downloads the pinned packages into `directory`.

    It uses curl, since conda before 24.7 cannot check a SHA-256, and would keep a login.
    """
    function = sh(
        """mkdir -p {directory}; fetch() {
            printf '%s\\n' "$1" | {curl} --output {directory}/"$2" || { echo "$2 was not fetched" >&2; exit 1; }
            (cd {directory} && echo "$3  $2" | sha256sum --check --quiet >&2)
        }""",
        directory=directory,
        curl=CURL,
    )
    calls = []
    for pin in pins.conda:
        url, _, checksum = pin.partition("#")
        calls.append(words("fetch", curl_config(download_url(url, channels, mirror)), file_name(pin), checksum))
    return lines(function, *calls)


def install_script(pins: Pins, prefix: str, directory: Shell) -> Shell:
    """Return shell text that creates "$env" from the packages in `directory`.

    The directory serves as conda's package cache, so the environment's records name the real channels.
    No channel is asked. One is named all the same, or conda would want the terms of its default ones accepted.
    """
    return sh(
        """printf '%s\\n' {pins} | {prefix}/bin/python -I -c {unpack} {directory}
        printf '%s\\n' @EXPLICIT {urls} >"$TMPDIR/explicit.txt"
        CONDA_PKGS_DIRS={directory} CONDA_ALLOW_SOFTLINKS=false {prefix}/bin/conda create --yes --quiet \\
            --offline --no-default-packages --override-channels --channel conda-forge \\
            --prefix "$env" --file "$TMPDIR/explicit.txt"
        mkdir {notes}; printf %s {noted} >{notes}/pins""",
        pins=pins.conda,
        prefix=prefix,
        unpack=_UNPACK,
        directory=directory,
        urls=[pin.partition("#")[0] for pin in pins.conda],
        notes=NOTES,
        noted=pins.model_dump_json(),
    )


def read_pins_script(prefix: str, path: str) -> Shell:
    """Return shell text that prints what the environment at `path` holds, for `parse_pins`."""
    return sh(
        """env={path}
        if [ -e {notes}/pins ]; then printf pins=; cat {notes}/pins; exit; fi
        {prefix}/bin/python -I -c {list_conda} "$env"
        printf pip=; {list_pip} | paste -sd ' '
        for each in {notes}/pip.*; do [ ! -e "$each" ] || { printf %s= "${each##*/}"; paste -sd ' ' "$each"; }; done
        grep -sH . {notes}/commit.* || true""",
        path=path,
        notes=NOTES,
        prefix=prefix,
        list_conda=_LIST_CONDA,
        list_pip=LIST_PIP,
    )


def parse_pins(output: str, request: str, pip_steps: Iterable[int]) -> Pins:
    """Parse the output of `read_pins_script`.

    An environment that was built without notes shows only its final state, which then holds for every step.
    """
    pairs = [line.partition("=")[::2] for line in output.splitlines()]
    found = dict(pairs)
    if "pins" in found:
        return Pins.model_validate_json(found["pins"])
    return Pins(
        request=request,
        conda=tuple(sorted((without_secrets(pin) for name, pin in pairs if name == "conda"), key=file_name)),
        pip={step: pip_pins(found.get(f"pip.{step}", found["pip"])) for step in pip_steps},
        commits=commits(output),
    )
