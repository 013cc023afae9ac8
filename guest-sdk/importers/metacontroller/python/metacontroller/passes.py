"""One sync or finalize, as a response for the host."""

import json
from dataclasses import replace
from datetime import timedelta

from windlass import Child, Response, Stalled, Waiting, keep

from .answer import LAST_APPLIED, Wanted, ask
from .hooks import Pass
from .objects import (
    UID_LABEL,
    Group,
    annotations_of,
    at,
    content_of,
    id_of,
    kind_of,
    list_of,
    map_of,
    merge_patch,
    present,
    with_marks,
)
from .parent import legacy_finalizer, metadata_writes, parent_changes
from .plan import Fields, is_decorator
from .rolling import roll


def run(this: Pass) -> Response:
    imported, parent, context = this.imported, this.parent, this.context
    finalizers, is_deleted = parent["metadata"].get("finalizers", []), "deletionTimestamp" in parent["metadata"]
    suffix = f".{imported['spec']['name']}"
    is_held = any(name.startswith("windlass.dev/") and name.endswith(suffix) for name in finalizers)
    is_owed = is_held or legacy_finalizer(this) in finalizers
    is_active = context.phase == "active"
    # The host lets go of a detached parent's children, and the garbage collector would then miss them.
    at_end: list[Child] | None = [] if context.phase == "detached" and is_deleted else None
    hook = imported["hooks"].get("sync" if is_active else "finalize")
    if not hook or (context.phase == "detached" and not is_owed):
        return Response(at_end, writes=metadata_writes(this, {}, drops_legacy=True))

    _check_selector(this)
    observed: list[Group] = [
        (rule, [item for item in context.children(kind_of(rule)) if not _is_stand_in(item)])
        for rule in imported["children"]
    ]
    live = {id_of(item): item for _, items in observed for item in items}
    answer = ask(this, hook, parent, observed)
    is_collected = "foregroundDeletion" in finalizers or "orphan" in finalizers
    manages = not is_deleted or (is_owed and not is_collected)
    rolls = manages and any(rule["rolling"] for rule in imported["children"])
    record = [roll(this, answer, live, lambda then: ask(this, hook, then, observed))] if rolls else []

    is_done = is_active or answer.finalized or not is_owed
    may_create = context.phase == "deleting" and is_held
    children = [_to_child(wanted, live.get(key), may_create) for key, wanted in answer.children.items()]
    if is_active or not is_done:
        children += record
    absent = [wanted for key, wanted in answer.children.items() if manages and not may_create and key not in live]
    seconds = answer.resync_after_seconds
    return replace(
        parent_changes(this, answer, is_done=is_done, is_last=is_done and not is_active and is_owed),
        children=at_end if is_deleted and is_done else children if manages else None,
        outcome=None if is_done else _unfinished(absent),
        requeue_after=timedelta(seconds=seconds) if seconds < timedelta.max.total_seconds() else None,
    )


def _is_stand_in(item: Fields) -> bool:
    return annotations_of(item).get("windlass.dev/cleaned-up") == "true"


def _check_selector(this: Pass) -> None:
    if is_decorator(this.imported) or this.imported["generateSelector"] or this.context.phase != "active":
        return
    selector = at(this.parent, "spec.selector")
    if not map_of(at(selector, "matchLabels")) and not list_of(at(selector, "matchExpressions")):
        raise Stalled("NoSelector", "without generateSelector, spec.selector needs matchLabels or matchExpressions")


def _unfinished(absent: list[Wanted]) -> Waiting | Stalled:
    if not absent:
        return Waiting("Finalizing", "the finalize hook has not answered finalized yet")
    what = absent[0].label
    return Stalled("CannotCreate", f"the finalize hook wants {what}, but no child can be created for this parent")


def _to_child(wanted: Wanted, existing: Fields | None, is_teardown: bool) -> Child:
    item, update = wanted.item, wanted.rule["update"]
    child = Child(item, update=update, yielded=[f"/metadata/labels/{UID_LABEL}"] if update == "recreate" else [])
    if not existing:
        return replace(child, during_teardown=is_teardown and bool(at(item, "metadata.name")))
    if wanted.is_held:
        return keep(existing)
    annotations = annotations_of(existing)
    if update != "apply" or LAST_APPLIED not in annotations or "windlass.dev/hash" not in annotations:
        return child
    # The host has taken over the fields that the hook returns. Those that only Metacontroller applied go now.
    patch = merge_patch(content_of(_parsed(annotations[LAST_APPLIED]) or item), content_of(item))
    name = present({field: item["metadata"].get(field) for field in ("name", "namespace")})
    metadata = map_of(patch.get("metadata")) | name
    named = patch | {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata}
    return Child(with_marks(named, "annotations", {LAST_APPLIED: None}), update="merge")


def _parsed(text: str) -> Fields | None:
    try:
        value = map_of(json.loads(text))
    except ValueError:
        return None
    return value if isinstance(value.get("metadata"), dict) else None
