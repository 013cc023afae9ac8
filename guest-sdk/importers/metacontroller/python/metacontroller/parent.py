"""What a hook's answer changes on the parent itself."""

from windlass import Response, Write

from .answer import Answer
from .hooks import Pass, invalid
from .objects import map_of, merge_patch, present, same
from .plan import Fields, is_decorator


def legacy_finalizer(this: Pass) -> str:
    controller = this.imported["object"]
    return f"metacontroller.io/{controller['kind'].lower()}-{controller['metadata']['name']}"


def parent_changes(this: Pass, answer: Answer, *, is_done: bool, is_last: bool) -> Response:
    """`is_last` says that the finalizer goes after this pass."""
    way, metadata, old_status = this.imported["status"], this.parent["metadata"], map_of(this.parent.get("status"))
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    marks = merge_patch(
        {"labels": labels, "annotations": annotations},
        {"labels": labels | answer.labels, "annotations": annotations | answer.annotations},
    )
    writes = metadata_writes(this, marks, drops_legacy=is_done)
    # Without the subresource each change of status raises the generation, so that would never rest.
    generation = {"observedGeneration": None if way == "inline" else metadata.get("generation")}
    status = answer.status if is_decorator(this.imported) else present((answer.status or {}) | generation)
    # A status that the server refuses must not strand the finalizer.
    is_refused = is_last and any(write["kind"] == this.parent["kind"] for write in this.context.rejected_writes())
    if status is None or is_refused or same(status, old_status):
        return Response(writes=writes)
    if way == "returned":
        return Response(status=status, writes=writes)
    body = {"status": merge_patch(old_status, status), "metadata": _pin(this)}
    return Response(writes=[_merge(this, body, "status" if way == "subresource" else None), *writes])


def metadata_writes(this: Pass, marks: Fields, *, drops_legacy: bool) -> list[Write]:
    finalizers = this.parent["metadata"].get("finalizers", [])
    kept = [name for name in finalizers if not drops_legacy or name != legacy_finalizer(this)]
    metadata = marks | {"finalizers": kept} | _pin(this) if kept != finalizers else marks
    return [_merge(this, {"metadata": metadata})] if metadata else []


def _pin(this: Pass) -> Fields:
    return {"resourceVersion": this.parent["metadata"]["resourceVersion"]}


def _merge(this: Pass, body: Fields, subresource: str | None = None) -> Write:
    if not this.imported["spec"]["writes"]:
        raise invalid(f"no plugin may change a {this.parent['kind']}")
    return Write("merge", body, subresource=subresource)
