"""What the host shows a plugin of an object, for the fake."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._kind import Document, Kind

_Paths = list[list[str]]
_METADATA = ("name", "namespace", "uid", "labels", "creationTimestamp", "deletionTimestamp")
_ALWAYS: _Paths = [["apiVersion"], ["kind"], *(["metadata", key] for key in _METADATA)]


def shown(kind: Kind, items: Sequence[Document]) -> list[Document]:
    items = [{**item, "metadata": _without(item["metadata"], "managedFields")} for item in items]
    if kind.fields is None:
        return list(items)
    paths = [[token.replace("~1", "/").replace("~0", "~") for token in field.split("/")[1:]] for field in kind.fields]
    return [_cut(item, paths + _ALWAYS) for item in items if not kind.omit_empty or _has_any(item, paths)]


def _without(members: Mapping[str, Any], unwanted: str) -> Document:
    return {key: member for key, member in members.items() if key != unwanted}


def _wanted(value: Any, paths: _Paths) -> list[tuple[Any, Any, _Paths]]:
    """The members that the paths lead through, each with its key and the rest of those paths."""
    members = value.items() if isinstance(value, Mapping) else enumerate(value) if _is_list(value) else ()
    every = [(key, member, [path[1:] for path in paths if path[0] in (str(key), "*")]) for key, member in members]
    return [(key, member, rest) for key, member, rest in every if rest]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _cut(value: Any, paths: _Paths) -> Any:
    if [] in paths or not (isinstance(value, Mapping) or _is_list(value)):
        return value
    members = {key: _cut(member, rest) for key, member, rest in _wanted(value, paths)}
    return list(members.values()) if _is_list(value) else members


def _has_any(value: Any, paths: _Paths) -> bool:
    if [] in paths:
        return value is not None
    return any(_has_any(member, rest) for _, member, rest in _wanted(value, paths))
