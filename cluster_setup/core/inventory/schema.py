"""The models of an inventory's settings: one flat model for the cluster and one for a node, made of all features'."""

from dataclasses import dataclass
from functools import cache, cached_property
from types import FunctionType
from typing import TYPE_CHECKING, TypeVar

from cluster_setup.core.hooks import require_distinct
from cluster_setup.core.inventory.login import Login
from cluster_setup.core.inventory.markers import MarkedSettings, marked_settings
from cluster_setup.core.inventory.settings import NodeSettings, Settings
from cluster_setup.core.inventory.values import Model

if TYPE_CHECKING:
    from cluster_setup.core.feature import Feature

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Schema:
    """The flat models that validate an inventory for one set of features."""

    settings: type[Settings]
    node_settings: type[NodeSettings]

    @cached_property
    def keys(self) -> list[str]:
        """Every setting that an inventory may have, those for logging in included."""
        return [key for model in (self.settings, self.node_settings, Login) for key in keys_of(model)]

    @cached_property
    def marked(self) -> MarkedSettings:
        return marked_settings(self.settings, self.node_settings, Login)


@cache
def schema_of(features: tuple["Feature", ...]) -> Schema:
    return Schema(
        _flat(Settings, [feature.settings for feature in features if feature.settings]),
        _flat(NodeSettings, [feature.node_settings for feature in features if feature.node_settings]),
    )


def keys_of(model: type[Model]) -> list[str]:
    return [each.alias or name for name, each in model.model_fields.items()]


def _flat(base: type[M], parts: list[type[Model]]) -> type[M]:
    """Return a model that inherits the fields of `base` and then those of each part."""
    models: list[type[Model]] = [base, *parts]
    require_distinct("setting", (key for model in models for key in keys_of(model)))
    require_distinct("validator or property", (name for model in parts for name in _methods(model)))
    return type(base.__name__, tuple(reversed(models)), {"__module__": __name__})


def _methods(model: type[Model]) -> list[str]:
    kinds = (FunctionType, classmethod, property, cached_property)
    return [name for name, value in vars(model).items() if isinstance(value, kinds) and not name.startswith("__")]
