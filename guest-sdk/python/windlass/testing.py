"""A stand-in for the host, for unit tests that run on ordinary Python."""

import copy
import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, TypedDict, Unpack

from . import _conversion, _packed, _plugin, _webhook
from ._context import Context, HttpRequest, HttpResponse, Phase, RejectedWrite, ServedKind, ServerVersion
from ._kind import Document, Kind, LabelSelector, same_objects
from ._response import Output, Retry
from ._shown import shown
from ._webhook import Admission, Findings, Operation, User, Webhook

__all__ = ["Fake", "HttpRequest", "Output"]

_PLACEHOLDERS = {"tls.crt": b"fake certificate", "tls.key": b"fake key", "ca.crt": b"fake authority"}
_VERSION = ServerVersion(1, 34, "v1.34.0")


class _Write(TypedDict, total=False):
    """By default a create, or with `old_object` an update, by a user with no name."""

    operation: Operation
    old_object: Mapping[str, Any]
    user: User
    dry_run: bool


@dataclass(frozen=True, kw_only=True)
class Fake:
    """By default an empty cluster, an empty config, the active phase and the start of 1970."""

    children: Sequence[Document] = ()
    """The parent's observed children."""
    objects: Sequence[Document] = ()
    """What reads can find."""
    rejected: Sequence[RejectedWrite] = ()
    config: Mapping[str, Any] = field(default_factory=dict)
    phase: Phase = "active"
    now: datetime = datetime(1970, 1, 1, tzinfo=UTC)
    http: Callable[[HttpRequest], HttpResponse] | None = None
    """Answers `Context.fetch`."""
    version: ServerVersion = _VERSION
    kinds: Sequence[ServedKind] = ()
    """What the cluster serves, for `Context.kinds` and `Context.serves`."""
    files: Mapping[str, bytes | str] = field(default_factory=dict)
    """The packed files, by path."""

    def run(self, plugin: _plugin.Source, controller: str, parent: Mapping[str, Any]) -> Output:
        """One pass of a controller over a parent. As in the host, an undeclared kind cannot be read."""
        try:
            with _packed.using(_FakeFiles(self.files)):
                found = _plugin.find_controller(plugin, self.config, controller)
                namespace = parent.get("metadata", {}).get("namespace")
                host = _FakeHost(self, found.children, found.reads, namespace)
                context = Context(host, self.config, self.phase, self.now, namespace)
                return _plugin.run(found, copy.deepcopy(parent), context)
        except Exception as error:
            return _plugin.failure(error)

    def manifest(self, plugin: _plugin.Source) -> Document:
        """What the plugin describes for this config."""
        with _packed.using(_FakeFiles(self.files)):
            return _plugin.describe(plugin, self.config)

    def validate(
        self, plugin: _plugin.Source, kind: Kind, item: Mapping[str, Any], **write: Unpack[_Write]
    ) -> Findings:
        """What the webhook of this kind finds. It raises if the call fails."""
        with _packed.using(_FakeFiles(self.files)):
            webhook, written, admission = self._admission(plugin, "validate", kind, item, write)
            is_asked = admission.operation != "DELETE" or webhook.on_delete
            return _webhook.validate(webhook, written, admission) if is_asked else Findings()

    def default(self, plugin: _plugin.Source, kind: Kind, item: Mapping[str, Any], **write: Unpack[_Write]) -> Document:
        """A copy of the object, with its defaults. It raises if the call fails."""
        with _packed.using(_FakeFiles(self.files)):
            return _webhook.default(*self._admission(plugin, "default", kind, item, write))

    def convert(self, plugin: _plugin.Source, source: Kind, to: Kind, item: Mapping[str, Any]) -> Document:
        """A copy of the object in another version, by way of the hub. It raises if a call fails."""
        with _packed.using(_FakeFiles(self.files)):
            conversions = _plugin.load(plugin, self.config).conversions
            hub = next((one.hub for one in conversions if same_objects(one.hub, to)), to)
            converted: Document = _object_of(source, item)
            for step in (hub, to):
                if source.api_version not in (step.api_version, to.api_version):
                    [converted], source = _conversion.convert(conversions, source, step.api_version, [converted]), step
            return converted

    def _admission(
        self,
        source: _plugin.Source,
        function: Literal["validate", "default"],
        kind: Kind,
        item: Mapping[str, Any],
        write: _Write,
    ) -> tuple[Webhook, Document, Admission[Any]]:
        if unknown := write.keys() - _Write.__annotations__.keys():
            raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")
        plugin, written = _plugin.load(source, self.config), _object_of(kind, item)
        webhook = _webhook.find(plugin.webhooks, kind, function)
        shared = [read for one in plugin.controllers[::-1] if same_objects(one.parent, kind) for read in one.reads]
        host = _FakeHost(self, (), [*webhook.reads, *shared], written["metadata"].get("namespace"))
        operation = write.get("operation", "UPDATE" if "old_object" in write else "CREATE")
        old = None if operation == "CREATE" else _object_of(kind, write.get("old_object", item))
        user, dry_run = write.get("user", User()), write.get("dry_run", False)
        return webhook, written, Admission(host, self.config, self.now, operation, old, user, dry_run)


def _object_of(kind: Kind, item: Mapping[str, Any]) -> Any:
    return copy.deepcopy({"metadata": {}, **item, "apiVersion": kind.api_version, "kind": kind.kind})


@dataclass(frozen=True)
class _FakeFiles:
    files: Mapping[str, bytes | str]

    def paths(self) -> list[str]:
        return sorted(self.files)

    def read(self, path: str) -> bytes | None:
        content = self.files.get(path)
        return content.encode() if isinstance(content, str) else content


@dataclass(frozen=True)
class _FakeHost:
    fake: Fake
    child_kinds: Sequence[Kind]
    read_kinds: Sequence[Kind]
    namespace: str | None

    def children(self, api_version: str, kind: str) -> list[Document]:
        return self._find(self.fake.children, self.child_kinds, {"apiVersion": api_version, "kind": kind})

    def read(self, query: Document) -> list[Document]:
        return self._find(self.fake.objects, self.read_kinds, query)

    def rejected_writes(self) -> list[RejectedWrite]:
        return list(self.fake.rejected)

    def fetch(self, request: HttpRequest) -> HttpResponse:
        if self.fake.http is None:
            raise Retry("HttpFailed", "HTTP-request-denied")
        return self.fake.http(request)

    def server_version(self) -> ServerVersion:
        return self.fake.version

    def kinds(self, api_version: str) -> list[ServedKind]:
        return [kind.copy() for kind in self.fake.kinds if api_version in ("", kind["apiVersion"])]

    def renew(self, request: Document) -> Document:
        return request.get("current") or {key: b64encode(text).decode() for key, text in _PLACEHOLDERS.items()}

    def _find(self, objects: Sequence[Document], kinds: Sequence[Kind], query: Document) -> list[Document]:
        wanted = (query["apiVersion"], query["kind"])
        declared = next((kind for kind in kinds if (kind.api_version, kind.kind) == wanted), None)
        if declared is None:
            raise Retry("NotGranted", f"the controller does not declare {query['kind']}")
        namespace = query.get("namespace") or (None if declared.any_namespace else self.namespace)
        terms = [term for term in query.get("fieldSelector", "").split(",") if term.strip()]
        if any("=" not in term for term in terms):
            raise Retry("InvalidQuery", "each term of a fieldSelector is PATH=VALUE or PATH!=VALUE")
        found = [
            copy.deepcopy(item)
            for item in objects
            if (item["apiVersion"], item["kind"]) == wanted
            and (namespace is None or item["metadata"].get("namespace", namespace) == namespace)
            and query.get("name") in (None, item["metadata"]["name"])
            and _labels_match(query.get("labelSelector", {}), item["metadata"].get("labels", {}))
            and all(_field_matches(term, item) for term in terms)
        ]
        found.sort(key=lambda item: (item["metadata"].get("namespace", ""), item["metadata"]["name"]))
        return shown(declared, found)


def _labels_match(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    for rule in selector.get("matchExpressions", ()):
        exists, is_in = rule["key"] in labels, labels.get(rule["key"]) in rule.get("values", ())
        if not {"In": is_in, "NotIn": not is_in, "Exists": exists, "DoesNotExist": not exists}[rule["operator"]]:
            return False
    return selector.get("matchLabels", {}).items() <= labels.items()


def _field_matches(term: str, value: Any) -> bool:
    path, operator, wanted = re.split("(!=|==?)", term, maxsplit=1)
    for key in path.strip().split("."):
        value = value.get(key) if isinstance(value, dict) else None
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return (text == wanted) != (operator == "!=")
