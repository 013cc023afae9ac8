"""The component's entry point. It runs only inside the component.

This module is imported once, at build time, and every call starts from a snapshot of the result.
"""

import json
import logging
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Literal, cast

from componentize_py_types import Err
from wit_world.imports import certificates, cluster, discovery, log, model, packed

from . import _conversion, _draft, _http, _packed, _plugin, _snapshot, _webhook
from ._context import Context, Phase, RejectedWrite, ServedKind, ServerVersion
from ._kind import Document, Kind
from ._response import Child, Output, Retry, Stalled, Write, options_of
from ._webhook import Admission, User, Webhook

_built = _snapshot.load("plugin")
# A module that defines none fails the build, and not a call.
_: _plugin.Source = _built.plugin

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Reconciler:
    def describe(self, config: str) -> str:
        return _answer(lambda parsed: _plugin.describe(_source(), parsed), config)

    def reconcile(self, request: model.Request) -> model.Response:
        with _call():
            try:
                config, phase = json.loads(request.config), cast(Phase, request.phase.name.lower())
                parent, now = json.loads(request.parent), _EPOCH + request.now_ms * _MILLISECOND
                context = Context(_Host(), config, phase, now, parent["metadata"].get("namespace"))
                controller = _plugin.find_controller(_source(), config, request.controller)
                return _lower(_plugin.run(controller, parent, context))
            except (Exception, SystemExit) as error:
                return _lower(_plugin.failure(error))


class Webhooks:
    def validate(self, request: str) -> str:
        return _answer(_validate, request)

    def default(self, request: str) -> str:
        return _answer(_default, request)

    def convert(self, request: str) -> str:
        return _answer(_convert, request)


@cache
def _source() -> _plugin.Source:
    return cast(_plugin.Source, _draft.latest(_built, packed).plugin)


def _validate(request: Document) -> Document:
    found = _webhook.validate(*_admission(request, "validate"))
    return {"errors": [error._asdict() for error in found.errors], "warnings": found.warnings}


def _default(request: Document) -> Document:
    return {"object": _webhook.default(*_admission(request, "default")), "unchanged": request["object"]}


def _convert(request: Document) -> list[Document]:
    conversions = _plugin.load(_source(), request["config"]).conversions
    return _conversion.convert(conversions, Kind(request["from"], request["kind"]), request["to"], request["objects"])


def _admission(request: Document, function: Literal["validate", "default"]) -> tuple[Webhook, Document, Admission[Any]]:
    config, kind, user = request["config"], Kind(request["apiVersion"], request["kind"]), request["user"]
    admission = Admission(
        _Host(),
        config,
        now=_EPOCH + request["nowMs"] * _MILLISECOND,
        operation=request["operation"],
        old_object=request["oldObject"],
        user=User(user["username"], user["uid"], user["groups"], user["extra"]),
        dry_run=request["dryRun"],
    )
    return _webhook.find(_plugin.load(_source(), config).webhooks, kind, function), request["object"], admission


def _answer(respond: Callable[[Any], object], request: str) -> str:
    with _call():
        try:
            return _encode(respond(json.loads(request)))
        except (Exception, SystemExit) as error:
            problem = _lower_problem(_plugin.failure(error))
    raise Err(problem)


@contextmanager
def _call() -> Iterator[None]:
    # The snapshot holds the generator's state from build time.
    random.seed()
    logging.basicConfig(level=logging.DEBUG, format="%(message)s", handlers=[_HostLog()], force=True)
    try:
        with _packed.using(packed):
            yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


class _HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = sum(record.levelno >= bound for bound in (logging.INFO, logging.WARNING, logging.ERROR))
        log.emit(log.Level(level), _valid(self.format(record)))


class _Host:
    fetch = staticmethod(_http.fetch)

    def children(self, api_version: str, kind: str) -> list[Document]:
        return _ask(cluster.children, api_version, kind)

    def read(self, query: Document) -> list[Document]:
        return _ask(cluster.read, _encode(query))

    def rejected_writes(self) -> list[RejectedWrite]:
        return _ask(cluster.rejected_writes)

    def server_version(self) -> ServerVersion:
        [version] = _ask(lambda: [discovery.server_version()])
        return ServerVersion(version["major"], version["minor"], version["gitVersion"])

    def kinds(self, api_version: str) -> list[ServedKind]:
        return _ask(discovery.kinds, api_version)

    def renew(self, request: Document) -> Document:
        try:
            return cast(Document, json.loads(certificates.renew(_encode(request))))
        except Err as error:
            raise Stalled(error.value.reason, error.value.message) from None


def _ask(function: Callable[..., list[str]], *arguments: str) -> list[Any]:
    try:
        return [json.loads(text) for text in function(*arguments)]
    except Err as error:
        raise Retry(error.value.reason, error.value.message) from None


def _encode(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_plain)
    # Raises on a lone surrogate, where the bindings would trap.
    text.encode()
    return text


def _plain(value: object) -> object:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON cannot hold this {type(value).__name__}")


def _valid(text: object) -> str:
    """The bindings trap on anything else, such as a lone surrogate."""
    return str(text).encode(errors="replace").decode()


def _lower_problem(output: Output) -> model.Problem:
    return model.Problem(_valid(output.reason), _valid(output.message))


def _lower(output: Output) -> model.Response:
    case, delay = getattr(model, f"Outcome_{output.outcome.title()}"), output.requeue_after
    return model.Response(
        outcome=case() if output.outcome == "done" else case(_lower_problem(output)),
        children=None if output.children is None else [_lower_child(child) for child in output.children],
        status=None if output.status is None else _encode(output.status),
        writes=[_lower_write(write) for write in output.writes],
        events=[model.Event(bool(e.warning), _valid(e.reason), _valid(e.message)) for e in output.events],
        requeue_after_ms=None if delay is None else min(max(delay // _MILLISECOND, 1), 2**32 - 1),
        options=None,
    )


def _lower_child(child: Child) -> model.Child:
    update = model.Update[child.update.upper().replace("-", "_")]
    options = _encode(chosen) if (chosen := options_of(child)) else None
    return model.Child(_encode(child.object), update, child.wave, bool(child.retain), list(child.yielded), options)


def _lower_write(write: Write) -> model.ObjectWrite:
    target = None if write.target is None else _encode(write.target)
    return model.ObjectWrite(target, model.Verb[write.verb.upper()], write.subresource, _encode(write.body))
