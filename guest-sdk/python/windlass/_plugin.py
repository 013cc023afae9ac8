"""Plugins and controllers, and the two calls that the host makes."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Any, Literal

from . import _versions
from ._context import Context, Phase
from ._conversion import Conversion
from ._crd import CustomResource, schema_of
from ._kind import Document, Kind, LabelSelector, declare, present
from ._response import Output, Problem, Response, Retry, Stalled, output_of
from ._webhook import Webhook

Handler = Callable[[Any, Context], Response]


@dataclass(frozen=True)
class Controller:
    """Reconciles parents of one kind. An exception in a handler leaves children and status as they are."""

    name: str
    """A DNS label. It is stored on children, so keep it across versions."""
    parent: Kind
    """If it is a `CustomResource`, the plugin installs its CRD."""
    reconcile: Handler
    _: KW_ONLY
    children: Sequence[Kind] = ()
    reads: Sequence[Kind] = ()
    writes: Sequence[Kind] = ()
    finalize: Handler | None = None
    """Holds a finalizer, and is called for a deleted or detached parent until it is done."""
    on: Mapping[Phase, Handler] = field(default_factory=dict)
    """Handlers of single phases, in place of the default or of `finalize`."""
    finalizer: bool = False
    """Holds one even without `finalize`, so that children go in reverse wave order before the parent."""
    label_selector: LabelSelector | None = None
    annotation_selector: LabelSelector | None = None
    field_selector: str | None = None
    status: Literal["managed", "guest", "none"] | None = None
    """Who writes the status. The default is `managed` for a kind that the plugin defines, and otherwise `none`."""
    resync: timedelta | None = None
    """The longest time between passes over a parent. The default is ten hours."""
    concurrency: int | None = None
    """Parents in progress at once, 1 to 64. The default is 16."""


@dataclass(frozen=True)
class Plugin:
    """The controllers that share a `.wasm` file."""

    name: str
    version: str
    controllers: Sequence[Controller] = ()
    _: KW_ONLY
    description: str | None = None
    config: type | Mapping[str, Any] | None = None
    """A TypedDict, or a JSON Schema, that the operator's config must fit."""
    http: Sequence[str] = ()
    """Origins, such as `https://example.com`, that `Context.fetch` calls."""
    child_http: bool = False
    """`Context.fetch` also calls the parent's own Services and Pods. Needs a grant."""
    crds: Sequence[CustomResource | Mapping[str, Any]] = ()
    """Installed besides those of parents, webhooks and conversions.

    The versions of a kind share a CRD, where those listed here come first.
    """
    webhooks: Sequence[Webhook] = ()
    conversions: Sequence[Conversion] = ()
    """One for each version of a kind but its hub."""


Source = Plugin | Callable[[Any], Plugin]


def load(source: Source, config: object) -> Plugin:
    return source if isinstance(source, Plugin) else source(config)


def describe(source: Source, config: object) -> Document:
    plugin = load(source, config)
    hubs = _unique([_versions.hub_of(conversion) for conversion in plugin.conversions])
    return present(
        name=plugin.name,
        version=plugin.version,
        description=plugin.description,
        configSchema=None if plugin.config is None else schema_of(plugin.config),
        http=plugin.http or None,
        childHttp=plugin.child_http or None,
        crds=_definitions(plugin),
        controllers=[_declare(controller) for controller in plugin.controllers],
        webhooks=[_declare_webhook(webhook) for webhook in plugin.webhooks] or None,
        conversions=hubs or None,
    )


def _unique(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _definitions(plugin: Plugin) -> list[Document]:
    def defined(kinds: Iterable[object]) -> list[CustomResource]:
        return [kind for kind in kinds if isinstance(kind, CustomResource)]

    parents = defined(controller.parent for controller in plugin.controllers)
    hooked = defined(webhook.kind for webhook in plugin.webhooks)
    hooked += defined(kind for conversion in plugin.conversions for kind in (conversion.version, conversion.hub))
    declared = _unique([*defined(plugin.crds), *parents, *hooked])
    crds = [
        _versions.definition(crd, declared, plugin.conversions) if isinstance(crd, CustomResource) else crd
        for crd in _unique([*parents, *plugin.crds, *hooked])
    ]
    return _unique(crds)


def _declare_webhook(webhook: Webhook) -> Document:
    return {
        "apiVersion": webhook.kind.api_version,
        "kind": webhook.kind.kind,
        "validate": webhook.validate is not None,
        "default": webhook.default is not None,
        "onDelete": webhook.on_delete,
        "reads": [declare(kind) for kind in webhook.reads],
    }


def _declare(controller: Controller) -> Document:
    parent = present(
        apiVersion=controller.parent.api_version,
        kind=controller.parent.kind,
        labelSelector=controller.label_selector,
        annotationSelector=controller.annotation_selector,
        fieldSelector=controller.field_selector,
    )
    return present(
        name=controller.name,
        parent=parent,
        children=[declare(kind) for kind in controller.children],
        reads=[declare(kind) for kind in controller.reads],
        writes=[declare(kind) for kind in controller.writes],
        finalizer=controller.finalizer or controller.finalize is not None,
        status=controller.status,
        resyncSeconds=None if controller.resync is None else math.ceil(controller.resync.total_seconds()),
        concurrency=controller.concurrency,
    )


def find_controller(source: Source, config: object, name: str) -> Controller:
    for controller in load(source, config).controllers:
        if controller.name == name:
            return controller
    raise Stalled("UnknownController", f"the plugin has no controller {name}")


def run(controller: Controller, parent: object, context: Context) -> Output:
    phase = context.phase
    hooks = {"active": controller.reconcile, "deleting": controller.finalize, "detached": controller.finalize}
    if handler := controller.on.get(phase) or hooks.get(phase):
        return output_of(handler(parent, context))
    prunes = phase == "detached" or (phase == "deleting" and controller.finalizer)
    return output_of(Response([] if prunes else None))


def failure(error: BaseException) -> Output:
    if not isinstance(error, Problem):
        logging.getLogger("windlass").error("the plugin raised an exception", exc_info=error)
        error = Retry("ReconcileFailed", f"{type(error).__name__}: {error}")
    return output_of(Response(outcome=error))
