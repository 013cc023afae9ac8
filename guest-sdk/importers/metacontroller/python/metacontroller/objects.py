"""JSON values and Kubernetes objects, as the protocol sees them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from windlass import Kind

from .plan import Fields, Served

Group = tuple[Served, list[Fields]]

# The parent's UID. It changes in a restore, which is no reason to replace a child.
UID_LABEL = "controller-uid"
_MARK = re.compile(r"([^/]*\.)?windlass\.dev/")


def map_of(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def list_of(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def present(fields: Fields) -> Fields:
    return {key: value for key, value in fields.items() if value is not None}


def at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = map_of(value).get(key)
    return value


def canonical(value: object) -> str:
    """One text for equal values. A null member counts as absent."""
    return json.dumps(_plain(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def same(a: object, b: object) -> bool:
    return canonical(a) == canonical(b)


def merge_patch(old: Fields, new: Fields) -> Fields:
    """The JSON merge patch that turns one into the other."""
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    changed = {key: pair for key, pair in pairs.items() if not same(*pair)}
    return {k: merge_patch(a, b) if isinstance(a, dict) and isinstance(b, dict) else b for k, (a, b) in changed.items()}


def kind_of(named: Mapping[str, Any]) -> Kind:
    return Kind(named["apiVersion"], named["kind"])


def identity(group: str, kind: str, namespace: str | None, name: str | None) -> str:
    return f"{kind}.{group} {namespace or ''}/{name or ''}"


def id_of(item: Fields) -> str:
    group = item["apiVersion"].rpartition("/")[0]
    return identity(group, item["kind"], at(item, "metadata.namespace"), at(item, "metadata.name"))


def annotations_of(item: Fields | None) -> Fields:
    return map_of(at(item, "metadata.annotations"))


def with_marks(item: Fields, field: str, marks: Fields) -> Fields:
    return item | {"metadata": item["metadata"] | {field: map_of(item["metadata"].get(field)) | marks}}


def unmarked(item: Fields) -> Fields:
    """Without the labels and annotations of Windlass, which a hook has never seen."""
    metadata = dict(item["metadata"])
    for field in ("labels", "annotations"):
        marks = map_of(metadata.pop(field, None))
        if kept := {key: value for key, value in marks.items() if not _MARK.match(key)}:
            metadata[field] = kept
    return item | {"metadata": metadata}


def content_of(item: Fields) -> Fields:
    """What a controller can set of an object."""
    metadata = unmarked(item)["metadata"]
    labels, annotations = metadata.get("labels", {}) | {UID_LABEL: None}, metadata.get("annotations", {})
    settable = {"labels": labels, "annotations": annotations, "finalizers": metadata.get("finalizers")}
    return item | {"status": None, "metadata": settable}


def object_map(groups: list[Group], parent: Fields, version: str) -> dict[str, dict[str, Fields]]:
    """The protocol's map of objects by kind and key."""
    home = at(parent, "metadata.namespace") if version == "v1" else None
    found: dict[str, dict[str, Fields]] = {}
    for kind, items in groups:
        group = found.setdefault(f"{kind['kind']}.{kind['apiVersion']}", {})
        for item in items:
            namespace, name = at(item, "metadata.namespace"), item["metadata"]["name"]
            if not home or namespace == home:
                group[f"{namespace}/{name}" if namespace and not home else name] = item
    return found
