"""Objects, and kinds as the manifest declares them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

Document = dict[str, Any]
Verb = Literal["apply", "merge", "create", "delete"]
Spec = TypeVar("Spec")


class ObjectMeta(TypedDict):
    """An observed object's metadata. A cluster-scoped object has no namespace."""

    name: str
    uid: str
    creationTimestamp: str
    namespace: NotRequired[str]
    resourceVersion: NotRequired[str]
    generation: NotRequired[int]
    deletionTimestamp: NotRequired[str]
    labels: NotRequired[dict[str, str]]
    annotations: NotRequired[dict[str, str]]
    finalizers: NotRequired[list[str]]
    ownerReferences: NotRequired[list[Document]]


class Object(TypedDict, Generic[Spec]):
    """A parent whose spec has the given type."""

    apiVersion: str
    kind: str
    metadata: ObjectMeta
    spec: Spec
    status: NotRequired[Document]


class Requirement(TypedDict):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: NotRequired[Sequence[str]]


class LabelSelector(TypedDict, total=False):
    """Kubernetes' label selector."""

    matchLabels: Mapping[str, str]
    matchExpressions: Sequence[Requirement]


@dataclass(frozen=True)
class Kind:
    """A kind that a controller reconciles, manages, reads or writes."""

    api_version: str
    kind: str
    _: KW_ONLY
    any_namespace: bool | None = None
    """Reach past the parent's namespace. Needs a grant."""
    optional: bool | None = None
    """For children and reads: while the cluster lacks the kind, it reads as empty and its children are skipped."""
    fields: Sequence[str] | None = None
    """For children and reads: the plugin is given only these JSON pointers, and each object's identity and labels."""
    omit_empty: bool | None = None
    """For children: one that has none of the `fields` is not shown, so creating it costs no second call."""
    adopt: str | None = None
    """For children: adopt by the label selector at this JSON pointer in the parent. Needs a grant."""
    inherit: Mapping[Literal["labelSelector", "annotationSelector"], LabelSelector] | None = None
    """For children: take over the matching objects that an earlier operator made for the parent. Needs a grant."""
    verbs: Sequence[Verb | Literal["get", "list"]] | None = None
    """Required for writes. For reads, `["get"]` allows only reads by name."""
    subresource: str | None = None
    """For writes: such as `status`, `scale` or `binding`."""


def present(**fields: object) -> Document:
    """The fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}


def strings(name: str, values: Sequence[str]) -> list[str]:
    # One string is a sequence of strings too.
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list, not str")
    return list(values)


def same_objects(a: Kind, b: Kind) -> bool:
    """Whether they are versions of one kind."""
    return a.kind == b.kind and a.api_version.rpartition("/")[0] == b.api_version.rpartition("/")[0]


def declare(kind: Kind) -> Document:
    return present(
        apiVersion=kind.api_version,
        kind=kind.kind,
        anyNamespace=kind.any_namespace,
        optional=kind.optional,
        fields=kind.fields,
        omitEmpty=kind.omit_empty,
        adopt=kind.adopt,
        inherit=kind.inherit,
        verbs=kind.verbs,
        subresource=kind.subresource,
    )
