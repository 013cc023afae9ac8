"""What the sync or finalize hook wants for a parent."""

import math
from dataclasses import dataclass

from .hooks import Pass, call, invalid
from .objects import UID_LABEL, Group, at, id_of, map_of, object_map, present, unmarked, with_marks
from .plan import ChildRule, Fields, Hook, is_decorator
from .related import related

LAST_APPLIED = "metacontroller.k8s.io/last-applied-configuration"
_DECORATED_BY = "metacontroller.k8s.io/decorator-controller"

_COMMON = {"status": "an object", "resyncAfterSeconds": "a number", "finalized": "true or false"}
_OF_COMPOSITE = _COMMON | {"children": "a list of objects"}
_OF_DECORATOR = _COMMON | {
    "attachments": "a list of objects",
    "labels": "a map of strings",
    "annotations": "a map of strings",
}


@dataclass(frozen=True)
class Wanted:
    rule: ChildRule
    item: Fields
    is_held: bool = False
    """It waits its turn in a rolling update, and what it was made from is not known."""

    @property
    def label(self) -> str:
        return f"{self.item['kind']} {at(self.item, 'metadata.name') or ''}"


@dataclass
class Answer:
    children: dict[str, Wanted]
    """By identity, in the hook's order."""
    status: Fields | None
    labels: Fields
    annotations: Fields
    resync_after_seconds: float
    """Infinite if the hook named no time."""
    finalized: bool


def ask(this: Pass, hook: Hook, parent: Fields, observed: list[Group]) -> Answer:
    """`parent` may be an earlier revision of the pass's."""
    finalizing, decorates = this.context.phase != "active", is_decorator(this.imported)
    parent_field, child_field = ("object", "attachments") if decorates else ("parent", "children")
    shown = [(kind, [unmarked(item) for item in items]) for kind, items in observed]
    request = {
        "controller": this.imported["object"],
        parent_field: parent,
        child_field: object_map(shown, parent, hook["version"]),
        "related": object_map(related(this, parent), parent, hook["version"]),
        "finalizing": finalizing,
    }
    shape = _OF_DECORATOR if decorates else _OF_COMPOSITE
    answer = call(this.send, "finalize" if finalizing else "sync", hook, request, shape)
    children = [_complete(this, child) for child in answer.get(child_field, ()) if child is not None]
    seconds = answer.get("resyncAfterSeconds", 0)
    return Answer(
        {id_of(one.item) if at(one.item, "metadata.name") else str(index): one for index, one in enumerate(children)},
        status=answer.get("status"),
        labels=answer.get("labels", {}),
        annotations=answer.get("annotations", {}),
        resync_after_seconds=seconds if seconds > 0 else math.inf,
        finalized=answer.get("finalized", False),
    )


def _complete(this: Pass, child: Fields) -> Wanted:
    """Adds what Metacontroller adds to a child."""
    imported, named = this.imported, (child.get("kind"), child.get("apiVersion"))
    rule = next((one for one in imported["children"] if (one["kind"], one["apiVersion"]) == named), None)
    if not rule:
        what = " of ".join(part if isinstance(part, str) else "?" for part in named)
        raise invalid(f"the hook returns a {what}, which is not among the controller's child resources")
    metadata = map_of(child.get("metadata"))
    if not all(isinstance(metadata.get(field), dict | None) for field in ("labels", "annotations")):
        raise invalid(f"the labels and annotations of a {rule['kind']} must be maps")
    namespace = (metadata.get("namespace") or at(this.parent, "metadata.namespace")) if rule["namespaced"] else None
    annotations = {key: value for key, value in map_of(metadata.get("annotations")).items() if key != LAST_APPLIED}
    item = child | {"metadata": present(metadata | {"namespace": namespace, "annotations": annotations})}
    if is_decorator(imported):
        item = with_marks(item, "annotations", {_DECORATED_BY: imported["object"]["metadata"]["name"]})
    if imported["generateSelector"]:
        uid = this.parent["metadata"]["uid"]
        if at(item, f"metadata.labels.{UID_LABEL}") not in (None, uid):
            raise invalid(f"the label controller-uid of a {rule['kind']} is not the parent's UID")
        item = with_marks(item, "labels", {UID_LABEL: uid})
    return Wanted(rule, item)
