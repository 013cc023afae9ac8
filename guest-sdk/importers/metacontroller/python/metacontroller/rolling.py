"""RollingInPlace and RollingRecreate: children move to the parent's latest revision one at a time."""

from collections.abc import Callable
from dataclasses import replace

from windlass import Child

from .answer import Answer, Wanted
from .hooks import Pass
from .objects import annotations_of, at, content_of, list_of, same, with_marks
from .plan import Fields
from .revisions import Revision, as_of, digest, fields_of, inherited, record, stored

# Tells a member that has been given its content from one that has yet to be.
_CONTENT_MARK = "metacontroller.windlass.dev/content"


def roll(this: Pass, latest: Answer, live: dict[str, Fields], ask: Callable[[Fields], Answer]) -> Child:
    """Changes `latest` to what is wanted now, and returns the record, which is a child too."""
    parent, paths = this.parent, this.imported["fieldPaths"]
    members = {
        key: one for key, one in latest.children.items() if one.rule["rolling"] and at(one.item, "metadata.name")
    }
    current: set[str] = set()
    behind: dict[str, Wanted] = {}
    earlier = []
    for revision in _unclaimed(inherited(this), live) if (known := stored(this)) is None else known:
        keys = [key for key in revision.members if key in members and key not in current and key not in behind]
        then = as_of(parent, revision.fields, paths)
        answer = latest if not keys or same(then, parent) else ask(then)
        latest.finalized &= answer.finalized
        latest.resync_after_seconds = min(latest.resync_after_seconds, answer.resync_after_seconds)
        for key in keys:
            old = answer.children.get(key)
            if old and old is not members[key] and not same(content_of(old.item), content_of(members[key].item)):
                behind[key] = old
            else:
                current.add(key)
        earlier.append(Revision(revision.fields, [key for key in keys if key in behind]))

    obstacle = None
    for key, member in members.items():
        existing = live.get(key)
        given = _marked(behind.get(key, member), existing)
        if key not in behind and (not existing or _mark_of(existing) == _mark_of(given.item)):
            current.add(key)
        if key in current:
            obstacle = obstacle or _obstacle_in(given, existing)
        latest.children[key] = replace(given, is_held=key not in current and key not in behind)

    # The next member gets its content only once the record says so, or a failed write could send it back.
    following = next((key for key in members if key not in current), None)
    moved = following if not obstacle and this.context.phase == "active" else None
    fields = fields_of(parent, paths)
    if not following:
        _set_updated(latest, "True", "OnLatestRevision", f"latest revision: {digest(fields)}")
    elif obstacle:
        _set_updated(latest, "False", "RolloutWaiting", obstacle)
    else:
        _set_updated(latest, "False", "RolloutProgressing", f"updating {members[following].label}")
    revisions = [
        Revision(fields, sorted(key for key in members if key in current or key == moved)),
        *(Revision(one.fields, [key for key in one.members if key != moved]) for one in earlier),
    ]
    return record(this, revisions, next((one.item for one in members.values()), None))


def _mark_of(item: Fields | None) -> str | None:
    return annotations_of(item).get(_CONTENT_MARK)


def _unclaimed(revisions: list[Revision], live: dict[str, Fields]) -> list[Revision]:
    """Metacontroller's record says nothing of a member that has been marked since."""
    return [Revision(one.fields, [key for key in one.members if not _mark_of(live.get(key))]) for one in revisions]


def _marked(member: Wanted, existing: Fields | None) -> Wanted:
    """A member that the hook returns as it came keeps its mark, or it would be replaced for ever."""
    is_echo = existing and same(content_of(existing), content_of(member.item))
    mark = (_mark_of(existing) if is_echo else None) or digest(content_of(member.item))
    return Wanted(member.rule, with_marks(member.item, "annotations", {_CONTENT_MARK: mark}))


def _obstacle_in(member: Wanted, existing: Fields | None) -> str | None:
    """Why the update cannot go past this member yet."""
    child = f"child {member.label}"
    if not existing or at(existing, "metadata.deletionTimestamp"):
        return f"missing {child}"
    if _mark_of(existing) != _mark_of(member.item):
        return f"{child} is not updated yet"
    seen = at(existing, "status.observedGeneration")
    is_unseen = isinstance(seen, int) and 0 < seen < existing["metadata"].get("generation", 0)
    if member.rule["update"] == "apply" and is_unseen:
        return f"{child} has not observed its latest spec"
    conditions = list_of(at(existing, "status.conditions"))
    for check in member.rule["checks"]:
        condition = next((one for one in conditions if at(one, "type") == check["type"]), None)
        if any(at(condition, field) != value for field, value in check.items()):
            return f"{child} fails the status check of its condition {check['type']}"
    return None


def _set_updated(answer: Answer, status: str, reason: str, message: str) -> None:
    updated = {"type": "Updated", "status": status, "reason": reason, "message": message}
    others = [one for one in list_of(at(answer.status, "conditions")) if at(one, "type") != "Updated"]
    answer.status = (answer.status or {}) | {"conditions": [*others, updated]}
