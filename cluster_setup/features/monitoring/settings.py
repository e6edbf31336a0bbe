"""Whether the cluster is monitored, and where its alerts go."""

from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.markers import FREE_TEXT, NAMES_HOST
from cluster_setup.core.inventory.values import ANY_CASE, NOT_BOOLEAN, ONE_OR_MORE, HostName, Line, Model, Url, matching
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.user_tools.settings import has_user_tools

MailAddress = Annotated[str, matching(r"(?a)[\w.+'=%-]+@[\w.-]+", "one mail address, such as ana@example.org")]


class Mail(Model):
    """The value of `alert_mail`."""

    to: Annotated[tuple[MailAddress, ...], ONE_OR_MORE, Field(min_length=1)]
    """Who gets the alerts."""
    server: Annotated[HostName, NAMES_HOST]
    """The SMTP server."""
    port: Annotated[int, Field(ge=1, le=65535), NOT_BOOLEAN] = 587
    """Its port. On 465 all is encrypted from the start."""
    starttls: bool = True
    """Whether to insist on encryption, on any other port."""
    sender: MailAddress | None = None
    """Unset: the first of `to`."""
    login: Annotated[Line, FREE_TEXT] | None = None
    """The name with which to log in to the server."""
    password: Annotated[Line, FREE_TEXT] | None = Field(default=None, repr=False)
    """The password for `login`."""

    @model_validator(mode="after")
    def _can_log_in(self) -> "Mail":
        if bool(self.login) != bool(self.password):
            raise ValueError("give both `login` and `password`, or neither")
        return self


class MonitoringSettings(Model):
    monitoring: Annotated[bool | Literal["exporters"], ANY_CASE] = False
    """`True`: metrics from every node, Prometheus and alerts. `exporters`: only metrics, for your own Prometheus."""
    alert_webhook: Url | None = Field(default=None, repr=False)
    """A URL that is sent Alertmanager's JSON. It is kept secret."""
    alert_mail: Mail | None = None
    """Send the alerts by mail."""
    monitoring_max_gb: Annotated[int, Field(ge=1), NOT_BOOLEAN] = 2
    """How much of the head's disk the metrics may take. The oldest are dropped first, and all after 15 days."""
    monitoring_downloads: Url = "https://github.com/prometheus"
    """Where the programs come from that a node's distribution lacks. A mirror must have GitHub's paths."""

    def receivers(self) -> dict[str, tuple[str, int]]:
        """Return the host and the port to which each setting sends alerts."""
        found = {"alert_mail": (self.alert_mail.server, self.alert_mail.port)} if self.alert_mail else {}
        if (url := urlsplit(self.alert_webhook or "")).hostname:
            found["alert_webhook"] = url.hostname, url.port or (443 if url.scheme == "https" else 80)
        return found


def has_exporters(cluster: Cluster) -> bool:
    return bool(cluster.settings[MonitoringSettings].monitoring)


def has_servers(cluster: Cluster) -> bool:
    """Return whether the head runs Prometheus and Alertmanager."""
    return cluster.settings[MonitoringSettings].monitoring is True


def conflicts(cluster: Cluster) -> Iterator[str]:
    settings = cluster.settings[MonitoringSettings]
    for name in ("alert_webhook", "alert_mail"):
        if getattr(settings, name) and not has_servers(cluster):
            yield f"{name}: no alert would be sent; set `monitoring` to true, or leave this out"
    if has_exporters(cluster) and uses_slurm(cluster) and not has_user_tools(cluster):
        yield "monitoring: Slurm's metrics come from the users' commands, so it needs `user_tools`"
