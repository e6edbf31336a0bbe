"""The site's proxy, certificates and mirrors, for the environments that users make themselves.

They go in conda's and pip's own files. As http_proxy, the proxy would also catch the traffic between a job's ranks.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.settings import VIA_CONTROLLER
from cluster_setup.core.resources.file import File, digest, text_of, write_script
from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Survey
from cluster_setup.features.conda.settings import CondaSettings, has_own_conda

_CERTIFICATES = "/etc/cluster-setup/certificates.pem"
_XDG = "/etc/cluster-setup/xdg"


@dataclass(frozen=True)
class _Certificates(Ensure):
    """The system's certificates change with its updates, which is no drift."""

    derived = True


@cache
def _certificates(ours: str, system_path: str) -> Resource:
    """Return the file with our certificates, and then the system's. Ours may be hundreds, so the test has a digest."""
    system = sh("[ ! -f {path} ] || cat {path}", path=system_path)
    return _Certificates(
        f"write {_CERTIFICATES}",
        test=sh(
            """[ -f {path} ] && [ "$(head -c {size} {path} | sha256sum)" = {checksum} ] &&
            { {system}; } | cmp -s --ignore-initial=0:{size} - {path}""",
            path=_CERTIFICATES,
            size=len(ours.encode()),
            checksum=f"{digest(ours)}  -",
            system=system,
        ),
        fix=write_script(_CERTIFICATES, ours, sh('{system} >>"$new"; chmod 644 "$new"', system=system)),
        path=_CERTIFICATES,
    )


def files(context: NodeContext) -> Iterator[Resource]:
    if not context.cluster.job_users:
        return
    settings = context.settings[CondaSettings]
    if ours := context.network.certificates:
        yield _certificates(f"{ours}\n", context.distro.certificates)
    pip = list(_pip_lines(context.cluster))
    yield File(f"{_XDG}/pip/pip.conf", text_of("[global]", *pip) if pip else None)
    if has_own_conda(context) and not settings.has_existing:
        lines = [f"{key}: {json.dumps(value)}" for key, value in _condarc(context.cluster).items() if value]
        yield File(f"{settings.conda_prefix}/condarc.d/cluster-setup.yml", text_of(*lines) if lines else None)


def env_lines(context: NodeContext) -> Iterator[Shell]:
    """Yield the line of env.sh that shows pip our file. A user's own, and /etc/pip.conf, override it."""
    if context.cluster.job_users and any(_pip_lines(context.cluster)):
        yield sh(
            'case ":${XDG_CONFIG_DIRS:-}:" in *:{ours}:*) ;; '
            '*) export XDG_CONFIG_DIRS="${XDG_CONFIG_DIRS:-/etc/xdg}":{ours} ;; esac',
            ours=_XDG,
        )


def withheld(survey: Survey) -> Iterator[str]:
    """Yield a note on the settings that users do not get."""
    conda = survey.settings[CondaSettings]
    urls = {
        "proxy": [survey.settings.proxy],
        "conda_mirror": [conda.conda_mirror],
        "conda_channels": conda.conda_channels,
        "pip_index": [conda.pip_index],
    }
    secret = [name for name, values in urls.items() if any(url and not _public(url) for url in values)]
    if secret and survey.cluster.job_users:
        yield f"Users' own conda and pip do not get {' or '.join(secret)}, since that would show them a password."


def _public(url: str | None) -> str | None:
    """Return the URL, unless it has a login or one of conda's tokens."""
    return url if url and not urlsplit(url).username and "/t/" not in url else None


def _proxy_for(cluster: Cluster, url: str | None) -> str | None:
    proxy, host = cluster.settings.proxy, urlsplit(url or "").hostname or ""
    is_direct = any(
        f".{host}".endswith(f".{each.lstrip('.')}") for each in ("localhost", "127.0.0.1", *cluster.settings.no_proxy)
    )
    return None if proxy == VIA_CONTROLLER or is_direct else _public(proxy)


def _pip_lines(cluster: Cluster) -> Iterator[str]:
    index = _public(cluster.settings[CondaSettings].pip_index)
    values = {
        "index-url": index,
        "proxy": _proxy_for(cluster, index),
        "cert": cluster.settings.ca_bundle and _CERTIFICATES,
    }
    return (f"{key} = {value}" for key, value in values.items() if value)


def _condarc(cluster: Cluster) -> dict[str, object]:
    settings, proxies = cluster.settings[CondaSettings], {}
    channels = [channel for channel in settings.conda_channels if _public(channel)]
    if proxy := _proxy_for(cluster, None):
        direct = (urlsplit(url) for url in (settings.conda_mirror or "", *channels) if not _proxy_for(cluster, url))
        proxies = {"http": proxy, "https": proxy} | {f"{url.scheme}://{url.hostname}": "" for url in direct}
    return {
        "channels": channels,
        "default_channels": channels,  # Miniconda's own file names `defaults`, and conda joins the lists.
        "channel_alias": _public(settings.conda_mirror),
        "proxy_servers": proxies,
        "ssl_verify": cluster.settings.ca_bundle and _CERTIFICATES,
    }
