"""Validation and defaults."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple

from . import _shape
from ._context import Reader
from ._kind import Document, Kind, Object, Spec, strings
from ._response import Stalled

Operation = Literal["CREATE", "UPDATE", "DELETE"]


@dataclass(frozen=True)
class User:
    """Who makes a write."""

    username: str = ""
    uid: str = ""
    groups: list[str] = field(default_factory=list)
    extra: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Admission(Reader, Generic[Spec]):
    """The write that a webhook is asked about, and what it may look up."""

    now: datetime
    operation: Operation
    old_object: Object[Spec] | None
    """The stored object, unless this is a create."""
    user: User
    dry_run: bool


class FieldError(NamedTuple):
    """A reason to refuse a write."""

    field: str
    """Such as `spec.ports[0].name`, or empty for the whole object."""
    message: str


@dataclass(frozen=True)
class Findings:
    """Any error refuses the write. Warnings are shown to the user either way."""

    errors: list[FieldError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Webhook:
    """Validates or defaults the writes of one kind. An exception is a failure of the call, not a verdict."""

    kind: Kind
    """If it is a `CustomResource`, the plugin installs its CRD. Other versions are converted to this one."""
    _: KW_ONLY
    validate: Callable[[Any, Admission[Any]], Findings | None] | None = None
    default: Callable[[Any, Admission[Any]], None] | None = None
    """Sets defaults by changing the object."""
    on_delete: bool = False
    """`validate` is called for deletes too."""
    reads: Sequence[Kind] = ()
    """Kinds that it may look up, besides the `reads` of the controllers whose parent is this kind."""


def find(webhooks: Sequence[Webhook], kind: Kind, function: Literal["validate", "default"]) -> Webhook:
    for webhook in webhooks:
        if (webhook.kind.api_version, webhook.kind.kind) == (kind.api_version, kind.kind) and getattr(
            webhook, function
        ):
            return webhook
    raise Stalled("NoWebhook", f"the plugin has no {function} for {kind.api_version} {kind.kind}")


def _call(webhook: Webhook, function: str, written: Document, admission: Admission[Any]) -> object:
    # The old object is not checked, or one that no longer fits could never be mended.
    _shape.checker(webhook.kind)(written)
    return getattr(webhook, function)(written, admission)


def validate(webhook: Webhook, written: Document, admission: Admission[Any]) -> Findings:
    found = _call(webhook, "validate", written, admission)
    if found is None:
        return Findings()
    if not isinstance(found, Findings):
        raise TypeError(f"validate must return Findings or None, not {type(found).__name__}")
    errors = list(found.errors)
    if not all(isinstance(error, FieldError) for error in errors):
        raise TypeError("errors must be a list of FieldError")
    return Findings(errors, strings("warnings", found.warnings))


def default(webhook: Webhook, written: Document, admission: Admission[Any]) -> Document:
    """A copy of the object, with its defaults."""
    changed = copy.deepcopy(written)
    returned = _call(webhook, "default", changed, admission)
    if isinstance(returned, dict) and returned is not changed and {"apiVersion", "metadata"} <= returned.keys():
        raise TypeError("default must change the object that it is given, not return another")
    return changed
