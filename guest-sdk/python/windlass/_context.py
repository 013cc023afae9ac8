"""What a reconcile function can see besides its parent."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

from . import _secrets
from ._kind import Document, Kind, LabelSelector, Verb, present
from ._secrets import Certificate, Password

Phase = Literal["active", "deleting", "detached", "uninstalling"]


class RejectedWrite(TypedDict):
    """A write of this parent's previous pass that failed. The reason is the API server's, such as `Invalid`."""

    apiVersion: str
    kind: str
    name: str
    verb: Verb
    reason: str
    message: str


class ServerVersion(NamedTuple):
    """The API server's version. It compares with a tuple: `version >= (1, 33)`."""

    major: int
    minor: int
    git_version: str


class ServedKind(TypedDict):
    """A kind that the cluster serves."""

    apiVersion: str
    kind: str
    plural: str
    namespaced: bool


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
    def server_version(self) -> ServerVersion: ...
    def kinds(self, api_version: str) -> list[ServedKind]: ...
    def renew(self, request: Document) -> Document: ...


@dataclass(frozen=True)
class Reader:
    """What handlers and webhooks can both see."""

    _host: Host
    config: Any
    """The operator's `spec.config` for this plugin."""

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


@dataclass(frozen=True)
class Context(Reader):
    """The cluster, the config and the time, for one call. A read that the host refuses raises `Retry`."""

    phase: Phase
    now: datetime
    """It stands still for the whole call, as does `datetime.now`."""
    _namespace: str | None = None

    def children(self, kind: Kind) -> list[Document]:
        """This parent's children of one kind, terminating ones included, by namespace and name."""
        return self._host.children(kind.api_version, kind.kind)

    def child(self, kind: Kind, name: str) -> Document | None:
        """This parent's child of that kind and name."""
        return next((child for child in self.children(kind) if child["metadata"]["name"] == name), None)

    def rejected_writes(self) -> list[RejectedWrite]:
        """The previous pass's failed writes. The parent runs again when the list changes."""
        return self._host.rejected_writes()

    def fetch(
        self, url: str, *, method: str = "GET", headers: Mapping[str, str] | None = None, body: bytes | str = b""
    ) -> HttpResponse:
        """One request to a granted origin or child, with no redirects.

        Any status is a response; a failure raises `Retry`.
        """
        content = body.encode() if isinstance(body, str) else body
        return self._host.fetch(HttpRequest(method.upper(), url, headers or {}, content))

    def server_version(self) -> ServerVersion:
        """The API server's version. The parent runs again when it changes."""
        return self._host.server_version()

    def kinds(self, api_version: str | None = None) -> list[ServedKind]:
        """The kinds that the cluster serves, or those of one API version. The parent runs again when they change."""
        return self._host.kinds(api_version or "")

    def serves(self, api_version: str, kind: str) -> bool:
        """Whether the cluster serves this kind. The parent runs again when that changes."""
        return any((served["apiVersion"], served["kind"]) == (api_version, kind) for served in self.kinds(api_version))

    def password(self, secret_name: str, guards: Sequence[str] = ()) -> Password:
        """The password in this child Secret, or 32 new letters and digits if there is no such Secret."""
        return _secrets.password(secret_name, self._secret(secret_name), guards)

    def authority(self, secret_name: str, guards: Sequence[str] = (), *, days: int = 3650) -> Certificate:
        """The certificate authority in this child Secret, made if there is none and renewed before it expires."""
        return _secrets.certificate(self._host.renew, secret_name, self._secret(secret_name), days=days, guards=guards)

    def certificate(
        self, secret_name: str, authority: Certificate, names: Sequence[str], *, days: int = 90
    ) -> Certificate:
        """The certificate in this child Secret, for these DNS names and IP addresses, made and renewed likewise."""
        observed = self._secret(secret_name)
        return _secrets.certificate(self._host.renew, secret_name, observed, days=days, issuer=authority, names=names)

    def _secret(self, name: str) -> Document | None:
        for secret in self.children(_secrets.SECRET):
            metadata = secret["metadata"]
            # A child of the same name in another namespace is another Secret.
            if metadata["name"] == name and self._namespace in (None, metadata.get("namespace", self._namespace)):
                return secret
        return None
