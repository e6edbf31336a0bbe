"""Calls rattler, with JSON in and out. It is a separate program, since its threads and asyncio clash with gevent."""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


def solve(channels: list[str], specs: list[str], subdir: str, virtual: list[list[str]], cache: str) -> list[str]:
    records = asyncio.run(
        rattler.solve(
            channels,
            [rattler.MatchSpec(spec) for spec in specs],
            rattler.Gateway(cache_dir=Path(cache)),
            platforms=[rattler.Subdir(subdir), rattler.Subdir("noarch")],
            virtual_packages=[
                rattler.GenericVirtualPackage(
                    rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
                )
                for name, version, build in virtual
            ],
            # These two are conda's defaults.
            channel_priority=rattler.ChannelPriority.Flexible,
            add_pip_as_python_dependency=True,
        )
    )
    if unchecked := [record.file_name for record in records if not record.sha256]:
        raise ValueError(f"the channel gives no SHA-256 for {unchecked[0]}")
    return [f"{record.url}#{bytes.hex(record.sha256 or b'')}" for record in records]


def metadata(archives: list[str]) -> list[str]:
    """Return the paths in the packages that may tell pip what is installed."""
    listings = (rattler.PathsJson.from_package_archive(Path(archive)) for archive in archives)
    return [
        str(entry.relative_path) for each in listings for entry in each.paths if "-info" in str(entry.relative_path)
    ]


if __name__ == "__main__":
    status = 0
    try:
        print(json.dumps(globals()[sys.argv[1]](**json.load(sys.stdin))), flush=True)
    except Exception as error:  # Rattler's errors have no base class of their own.
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # Its threads can crash an interpreter that is shutting down.
