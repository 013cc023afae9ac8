"""The kind that has webhooks."""

import re
from dataclasses import replace
from typing import TypedDict

from windlass import (
    Admission,
    Context,
    Controller,
    Conversion,
    Converted,
    CustomResource,
    FieldError,
    Findings,
    Kind,
    Object,
    Plugin,
    Response,
    Webhook,
)


class Common(TypedDict, total=False):
    color: str
    note: str


class OldSpec(Common):
    size: str


class Spec(Common):
    width: int
    height: int


class Status(TypedDict):
    area: int


CONFIG_MAP = Kind("v1", "ConfigMap")


def common(spec: Common) -> Common:
    kept = Common()
    for key in ("color", "note"):
        if key in spec:
            kept[key] = spec[key]
    return kept


def to_hub(gadget: Object[OldSpec]) -> Converted[Spec]:
    size = re.fullmatch("(-?[0-9]+)x(-?[0-9]+)", gadget["spec"]["size"])
    if not size:
        raise ValueError("bad size")
    return Converted({**common(gadget["spec"]), "width": int(size[1]), "height": int(size[2])})


def from_hub(gadget: Object[Spec]) -> Converted[OldSpec]:
    spec = gadget["spec"]
    return Converted({**common(spec), "size": f"{spec['width']}x{spec['height']}"})


def default(gadget: Object[Spec], admission: Admission[Spec]) -> None:
    gadget["spec"].setdefault("color", "grey")
    if admission.operation == "CREATE":
        gadget["metadata"].setdefault("annotations", {})["made-by"] = admission.user.username


def validate(gadget: Object[Spec], admission: Admission[Spec]) -> Findings:
    found, spec, metadata, old = Findings(), gadget["spec"], gadget["metadata"], admission.old_object
    if spec["width"] > 10:
        found.errors.append(FieldError("spec.width", "is over 10"))
    if old and old["spec"].get("color") != spec.get("color"):
        found.errors.append(FieldError("spec.color", f"cannot change from {old['spec'].get('color', '')}"))
    if spec.get("color") == "red":
        found.warnings.append("red fades")
    match spec.get("note"):
        case "config" if not admission.get(CONFIG_MAP, metadata["namespace"], metadata["name"]):
            found.errors.append(FieldError("spec.note", f"no ConfigMap {metadata['name']}"))
        case "echo":
            group, dry_run = admission.config.get("group", "conformance.example.com"), str(admission.dry_run).lower()
            found.warnings.append(f"{admission.operation} {admission.user.username} dryRun={dry_run} {group}")
        case "fail":
            raise ValueError("asked to fail")
        case "keep" if admission.operation == "DELETE":
            found.errors.append(FieldError("", "is kept"))
    return found


def reconcile(gadget: Object[Spec], context: Context) -> Response:
    return Response(status={"area": gadget["spec"]["width"] * gadget["spec"]["height"]})


def with_gadgets(plugin: Plugin, group: str) -> Plugin:
    v1 = CustomResource(f"{group}/v1", "Gadget", spec=OldSpec, status=Status, deprecated="v1 is old")
    v2 = CustomResource(f"{group}/v2", "Gadget", spec=Spec, status=Status)
    return replace(
        plugin,
        crds=[v1, v2],
        controllers=[*plugin.controllers, Controller("gadget", v2, reconcile)],
        webhooks=[Webhook(v2, validate=validate, default=default, on_delete=True, reads=[CONFIG_MAP])],
        conversions=[Conversion(v1, hub=v2, to_hub=to_hub, from_hub=from_hub)],
    )
