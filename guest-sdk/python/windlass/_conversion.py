"""Conversion between the versions of a kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic

from . import _shape
from ._kind import Document, Kind, Spec, present
from ._response import Stalled


@dataclass(frozen=True)
class Converted(Generic[Spec]):
    """An object in its new version. A status, labels or annotations that are left out stay as they were."""

    spec: Spec
    _: KW_ONLY
    status: Mapping[str, Any] | None = None
    labels: Mapping[str, str] | None = None
    annotations: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Conversion:
    """Converts between one version of a kind and its hub. The plugin installs both in one CRD."""

    version: Kind
    _: KW_ONLY
    hub: Kind
    """The version that all others of the kind are converted to and from."""
    to_hub: Callable[[Any], Converted[Any]]
    from_hub: Callable[[Any], Converted[Any]]


def convert(conversions: Sequence[Conversion], source: Kind, to: str, objects: Sequence[Document]) -> list[Document]:
    """`to` is an apiVersion. Either it or the source is the hub."""
    for one in conversions:
        for start, end, function in ((one.version, one.hub, one.to_hub), (one.hub, one.version, one.from_hub)):
            if (start.kind, start.api_version, end.api_version) == (source.kind, source.api_version, to):
                check = _shape.checker(start)
                for item in objects:
                    check(item)
                return [_completed(item, function(item), to) for item in objects]
    raise Stalled("NoWebhook", f"the plugin does not convert {source.kind} from {source.api_version} to {to}")


def _completed(original: Document, converted: object, api_version: str) -> Document:
    if not isinstance(converted, Converted):
        raise TypeError(f"a converter must return a Converted, not {type(converted).__name__}")
    metadata = original.get("metadata", {}) | present(labels=converted.labels, annotations=converted.annotations)
    changed = {"apiVersion": api_version, "metadata": metadata, "spec": converted.spec}
    return original | changed | present(status=converted.status)
