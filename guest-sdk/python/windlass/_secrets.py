"""Secrets that are generated once and then read back from the parent's children."""

import random
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ._kind import Document, Kind, present, strings
from ._response import Child, Stalled

SECRET = Kind("v1", "Secret")
_ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
_PASSWORD_LENGTH = 32


@dataclass(frozen=True)
class Password:
    """A generated password. List `child` in the response, or its Secret is deleted."""

    value: str = field(repr=False)
    """Stored bytes that are not UTF-8 come back from `value.encode(errors="surrogateescape")`."""
    child: Child = field(repr=False)


@dataclass(frozen=True)
class Certificate:
    """A generated authority or certificate. List `child` in the response, or its Secret is deleted."""

    pem: str
    """The certificate, without its key."""
    child: Child = field(repr=False)


def password(name: str, observed: Document | None, guards: Sequence[str]) -> Password:
    if observed is None:
        source = random.SystemRandom()
        content = "".join(source.choice(_ALPHABET) for _ in range(_PASSWORD_LENGTH)).encode()
    elif not (content := b64decode((observed.get("data") or {}).get("password") or "")):
        raise Stalled("SecretDamaged", f"the Secret {name} has no password; put it back under the key `password`")
    secret = _secret(name, "Opaque", {"password": b64encode(content).decode()})
    return Password(content.decode(errors="surrogateescape"), Child(secret, wave=-1, guards=guards))


def certificate(
    renew: Callable[[Document], Document],
    name: str,
    observed: Document | None,
    *,
    days: int,
    guards: Sequence[str] = (),
    issuer: Certificate | None = None,
    names: Sequence[str] | None = None,
) -> Certificate:
    """With no issuer, it is an authority."""
    request = present(
        commonName=name,
        days=days,
        names=None if names is None else strings("names", names),
        issuer=None if issuer is None else issuer.child.object["data"],
        current=None if observed is None else observed.get("data") or {},
    )
    data = renew(request)
    child = Child(_secret(name, "kubernetes.io/tls", data), wave=-2 if issuer is None else -1, guards=guards)
    return Certificate(b64decode(data["tls.crt"]).decode(), child)


def _secret(name: str, secret_type: str, data: Document) -> Document:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": secret_type, "data": data}
