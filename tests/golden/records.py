"""The recorded output: the interface as text, and a digest of each section of each case."""

from hashlib import sha256
from pathlib import Path

from tests.golden.outputs import CASES, interface, sections

INTERFACE = Path(__file__).with_name("interface.txt")
DIGESTS = Path(__file__).with_name("digests.txt")


def digests(case):
    return {name: sha256(text.encode()).hexdigest()[:6] for name, text in sections(case).items()}


def recorded_digests():
    rows = map(str.split, DIGESTS.read_text().splitlines())
    return {case: dict(entry.split("=") for entry in entries) for case, *entries in rows}


def record():
    INTERFACE.write_text(f"{interface()}\n")
    rows = ([str(case), *map("=".join, digests(case).items())] for case in CASES)
    DIGESTS.write_text("".join(f"{' '.join(row)}\n" for row in rows))


def write_texts(directory):
    for case in CASES:
        (directory / str(case)).mkdir(parents=True)
        for name, text in sections(case).items():
            (directory / str(case) / name).write_text(text)
