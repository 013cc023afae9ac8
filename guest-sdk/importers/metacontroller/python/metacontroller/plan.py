"""What the import packs as `plan.json`. `host/src/project/import/metacontroller/plan.rs` writes it."""

from typing import Any, Literal, TypedDict

Fields = dict[str, Any]
HookName = Literal["sync", "finalize", "customize"]


class Hook(TypedDict):
    url: str
    path: str
    version: Literal["v1", "v2"]
    strict: bool


class Served(TypedDict):
    apiVersion: str
    kind: str
    plural: str
    namespaced: bool


class ChildRule(Served):
    update: Literal["apply", "recreate", "create-only"]
    rolling: bool
    checks: list[dict[str, str]]


class Imported(TypedDict):
    """One controller, for one kind of parent."""

    spec: Fields
    """Its entry in the manifest."""
    object: Fields
    """The CompositeController or DecoratorController itself."""
    hooks: dict[HookName, Hook]
    children: list[ChildRule]
    related: list[Served]
    generateSelector: bool
    status: Literal["returned", "subresource", "inline"]
    """How the status is written."""
    fieldPaths: list[str]


def is_decorator(imported: Imported) -> bool:
    return bool(imported["object"]["kind"] == "DecoratorController")
