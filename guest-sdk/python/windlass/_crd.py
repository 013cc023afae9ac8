"""CustomResourceDefinitions from type annotations."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from ._kind import Document, Kind, present


class Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    type: Literal["string", "integer", "number", "boolean", "date"]
    json_path: str


class Rule(NamedTuple):
    """A CEL expression that must hold, and what to say when it does not."""

    rule: str
    message: str


READY_COLUMN = Column("Ready", "string", '.status.conditions[?(@.type=="Ready")].status')
_AGE_COLUMN = Column("Age", "date", ".metadata.creationTimestamp")
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}
_UNCHECKED = {"x-kubernetes-preserve-unknown-fields": True}
_VALIDATIONS = "x-kubernetes-validations"


@dataclass(frozen=True, kw_only=True)
class CustomResource(Kind):
    """A kind that the plugin defines.

    `spec` and `status` are TypedDicts, or schemas. `Annotated[int, "How many.", {"minimum": 0}]`
    gives a field a description and schema keywords, and a `Rule` there checks the field.
    """

    spec: type | Mapping[str, Any]
    status: type | Mapping[str, Any] | None = None
    plural: str | None = None
    """The name in URLs, where the regular English plural is wrong."""
    short_names: Sequence[str] | None = None
    cluster_scoped: bool = False
    columns: Sequence[Column] = ()
    scale: Mapping[str, str] | None = None
    """The scale subresource: `specReplicasPath`, `statusReplicasPath` and optionally `labelSelectorPath`."""
    rules: Sequence[Rule] = ()
    """Checks of the whole object."""
    spec_rules: Sequence[Rule] = ()
    """Checks of the spec. With any, an object must have a spec."""
    storage: bool = False
    """Of a kind's several versions, objects are stored in this one. The default is the hub, or else the first."""
    deprecated: bool | str = False
    """Clients of this version get a warning: this text, or with `True` the API server's own."""
    served: bool = True
    """With `False`, clients cannot use this version, but what is stored in it can still be converted."""

    def definition(self) -> Document:
        """The CustomResourceDefinition."""
        group, _, version = self.api_version.partition("/")
        singular = self.kind.lower()
        plural = self.plural or _plural(singular)
        columns = list(self.columns)
        # The server shows Age by itself only while there are no columns.
        if columns and all(column.name != "Age" for column in columns):
            columns.append(_AGE_COLUMN)
        served = present(
            name=version,
            served=self.served,
            storage=True,
            deprecated=bool(self.deprecated) or None,
            deprecationWarning=self.deprecated or None if isinstance(self.deprecated, str) else None,
            subresources=present(status={}, scale=self.scale),
            schema={"openAPIV3Schema": self._root_schema()},
            additionalPrinterColumns=[{"name": n, "type": t, "jsonPath": path} for n, t, path in columns] or None,
        )
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Cluster" if self.cluster_scoped else "Namespaced",
                "names": present(kind=self.kind, singular=singular, plural=plural, shortNames=self.short_names),
                "versions": [served],
            },
        }

    def _root_schema(self) -> Document:
        spec, status = schema_of(self.spec), schema_of(self.status or {"type": "object"})
        spec = _with_rules(spec, self.spec_rules)
        # The host writes a status before the plugin has returned one, so none of its fields is required.
        status.pop("required", None)
        root: Document = {"type": "object", "properties": {"spec": spec, "status": status}}
        # The server refuses a CRD whose default breaks a rule, as an empty spec may.
        if spec.get("required") or self.spec_rules:
            root["required"] = ["spec"]
        else:
            # Defaults apply only inside an object that is there.
            spec.setdefault("default", {})
        return _with_rules(root, self.rules)


def _with_rules(schema: Document, rules: Sequence[Rule]) -> Document:
    added = [rule._asdict() for rule in rules]
    return {**schema, _VALIDATIONS: [*schema.get(_VALIDATIONS, ()), *added]} if added else schema


def _plural(singular: str) -> str:
    if singular.endswith(("s", "x", "z", "ch", "sh")):
        return singular + "es"
    return singular[:-1] + "ies" if re.search("[^aeiou]y$", singular) else singular + "s"


def schema_of(hint: Any, enclosing: tuple[type, ...] = ()) -> Document:
    """A structural schema. A type inside itself is left unchecked, as a CRD cannot recurse."""
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, Mapping):
        return dict(hint)
    if origin in (Annotated, Required, NotRequired):
        schema = schema_of(arguments[0], enclosing)
        for extra in arguments[1:]:
            if isinstance(extra, Rule):
                schema = _with_rules(schema, [extra])
            else:
                schema |= {"description": extra} if isinstance(extra, str) else extra
        return schema
    if origin in (Union, UnionType):
        choices = set(arguments) - {NoneType}
        if choices == {int, str}:
            return {"x-kubernetes-int-or-string": True}
        if len(choices) == 1:
            return {**schema_of(choices.pop(), enclosing), "nullable": True}
    if origin is Literal:
        return {"type": _SCALARS[type(arguments[0])], "enum": list(arguments)}
    if origin in (list, Sequence):
        return {"type": "array", "items": schema_of(arguments[0], enclosing)}
    if origin in (dict, Mapping):
        values = schema_of(arguments[1], enclosing)
        return {"type": "object", **(values if values == _UNCHECKED else {"additionalProperties": values})}
    if hint in (Any, object, *enclosing):
        return dict(_UNCHECKED)
    if is_typeddict(hint):
        return _object_schema(hint, (*enclosing, hint))
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    raise TypeError(f"{hint} has no schema; use str, int, float, bool, Literal, list, dict, Any or a TypedDict")


def _object_schema(typed_dict: Any, enclosing: tuple[type, ...]) -> Document:
    properties, required = {}, []
    for name, hint in get_type_hints(typed_dict, include_extras=True).items():
        properties[name] = schema_of(hint, enclosing)
        # `__required_keys__` is blind to these markers under `from __future__ import annotations`.
        marker = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
        is_required = marker is Required or (marker is not NotRequired and name in typed_dict.__required_keys__)
        if is_required and "default" not in properties[name]:
            required.append(name)
    return present(type="object", properties=properties, required=sorted(required) or None)
