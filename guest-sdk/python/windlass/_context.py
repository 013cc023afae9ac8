"""What a reconcile function can see besides its parent."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol, TypedDict

from ._kind import Document, Kind, LabelSelector, Verb, present

Phase = Literal["active", "deleting", "detached", "uninstalling"]


class RejectedWrite(TypedDict):
    """A write of this parent's previous pass that failed. The reason is the API server's, such as `Invalid`."""

    apiVersion: str
    kind: str
    name: str
    verb: Verb
    reason: str
    message: str


@dataclass(frozen=True)
class HttpRequest:
    """A whole request."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class HttpResponse:
    """A whole response. Header names are in lower case, and repeated values are joined by commas."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    def text(self) -> str:
        """The body as UTF-8."""
        return self.body.decode()

    def json(self) -> Any:
        """The body as JSON."""
        return json.loads(self.body)


class Host(Protocol):
    """The host, or a test's stand-in for it."""

    def children(self, api_version: str, kind: str) -> list[Document]: ...
    def read(self, query: Document) -> list[Document]: ...
    def rejected_writes(self) -> list[RejectedWrite]: ...
    def fetch(self, request: HttpRequest) -> HttpResponse: ...


@dataclass(frozen=True)
class Context:
    """The cluster, the config and the time, for one call. A read that the host refuses raises `Retry`."""

    _host: Host
    config: Any
    """The operator's `spec.config` for this plugin."""
    phase: Phase
    now: datetime
    """It stands still for the whole call, as does `datetime.now`."""

    def children(self, kind: Kind) -> list[Document]:
        """This parent's children of one kind, terminating ones included, by namespace and name."""
        return self._host.children(kind.api_version, kind.kind)

    def child(self, kind: Kind, name: str) -> Document | None:
        """This parent's child of that kind and name."""
        return next((child for child in self.children(kind) if child["metadata"]["name"] == name), None)

    def get(self, kind: Kind, namespace: str | None, name: str) -> Document | None:
        """One object; no namespace is cluster scope. The parent runs again when it appears, changes or goes."""
        found = self.read(kind, namespace=namespace or None, name=name) if name else []
        return next((item for item in found if item["metadata"].get("namespace") == (namespace or None)), None)

    def read(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        name: str | None = None,
        label_selector: LabelSelector | None = None,
        field_selector: str | None = None,
        watch: bool = True,
    ) -> list[Document]:
        """The objects that match, by namespace and name. The parent runs again when the answer would change.

        With no namespace it covers the parent's, and the granted ones for an `any_namespace` kind.
        """
        query = present(namespace=namespace, name=name, labelSelector=label_selector, fieldSelector=field_selector)
        return self._host.read({"apiVersion": kind.api_version, "kind": kind.kind, "watch": watch, **query})

    def rejected_writes(self) -> list[RejectedWrite]:
        """The previous pass's failed writes. The parent runs again when the list changes."""
        return self._host.rejected_writes()

    def fetch(
        self, url: str, *, method: str = "GET", headers: Mapping[str, str] | None = None, body: bytes | str = b""
    ) -> HttpResponse:
        """One request to a granted origin, with no redirects. Any status is a response; a failure raises `Retry`."""
        content = body.encode() if isinstance(body, str) else body
        return self._host.fetch(HttpRequest(method.upper(), url, headers or {}, content))
