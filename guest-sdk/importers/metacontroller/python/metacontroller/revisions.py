"""The record of which revision of its parent each rolling child is made from."""

import hashlib
import json
from typing import Any, NamedTuple

from windlass import Child, Kind

from .hooks import Pass
from .objects import annotations_of, at, canonical, identity, kind_of, list_of, map_of, present
from .plan import Fields

_RECORD = {"apiVersion": "apps/v1", "kind": "ControllerRevision"}
_LEGACY = Kind("metacontroller.k8s.io/v1alpha1", "ControllerRevision")
# A ControllerRevision's data cannot be changed, and one object makes each step atomic.
_RECORD_MARK = "metacontroller.windlass.dev/revisions"


class Revision(NamedTuple):
    fields: Fields
    """By path, with null for a field that the parent lacked."""
    members: list[str]


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:16]


def fields_of(parent: object, paths: list[str]) -> Fields:
    return {path: at(parent, path) for path in paths}


def as_of(parent: Fields, fields: Fields, paths: list[str]) -> Fields:
    """The parent as it was in a revision."""
    for path in paths:
        if path in fields and (fields[path] is not None or at(parent, path) is not None):
            parent = _put(parent, path.split("."), fields[path])
    return parent


def _put(value: Fields, keys: list[str], leaf: Any) -> Fields:
    key, *rest = keys
    member = _put(map_of(value.get(key)), rest, leaf) if rest else leaf
    return {name: one for name, one in value.items() if name != key} if member is None else value | {key: member}


def _name(this: Pass) -> str:
    return f"{this.imported['spec']['name']}-{digest(this.parent['metadata']['name'])}"


def _record(this: Pass) -> Fields | None:
    return this.context.child(kind_of(_RECORD), _name(this))


def stored(this: Pass) -> list[Revision] | None:
    """None if there is no record, or it is damaged."""
    try:
        revisions = list_of(json.loads(annotations_of(_record(this)).get(_RECORD_MARK, "")))
    except ValueError:
        return None
    return [Revision(map_of(at(one, "fields")), [*map(str, list_of(at(one, "members")))]) for one in revisions]


def inherited(this: Pass) -> list[Revision]:
    """Metacontroller's own record, so that a rolling update goes on where it stood."""
    uid, namespace = this.parent["metadata"]["uid"], at(this.parent, "metadata.namespace")
    found = []
    for revision in this.context.read(_LEGACY, watch=False) if namespace else ():
        if any(owner["uid"] == uid for owner in list_of(at(revision, "metadata.ownerReferences"))):
            fields = present(fields_of(revision.get("parentPatch"), this.imported["fieldPaths"]))
            names = [(one, name) for one in list_of(revision.get("children")) for name in list_of(one.get("names"))]
            found.append(Revision(fields, [identity(one["apiGroup"], one["kind"], namespace, n) for one, n in names]))
    return found


def record(this: Pass, revisions: list[Revision], member: Fields | None) -> Child:
    """A parent that is in no namespace keeps it beside `member`."""
    places = (at(one, "metadata.namespace") for one in (this.parent, _record(this), member))
    text = json.dumps([one._asdict() for one in revisions if one.members], separators=(",", ":"), ensure_ascii=False)
    namespace = next(filter(None, places), "default")
    metadata = {"name": _name(this), "namespace": namespace, "annotations": {_RECORD_MARK: text}}
    return Child({**_RECORD, "metadata": metadata, "revision": 1, "data": {"parent": this.parent["metadata"]["name"]}})
