"""Runs a hook's script up to where it would wait for requests, and hands it each request in memory."""

import http.client
import http.server
import io
import signal
import socketserver
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

from windlass import HttpResponse

from . import wsgi
from .hooks import Send
from .plan import Hook


class _Serving(BaseException):
    """Ends the script. `except Exception` does not catch it."""


def load(main: str, sources: Mapping[str, bytes]) -> Send:
    """`sources` are the script `main` and its own modules, by path."""
    module, started = types.ModuleType("__main__"), list[Send]()
    module.__file__ = main
    sys.modules["__main__"], sys.argv = module, [main]
    # The hook's own modules go before those of their name that are loaded already.
    for path in sources.keys() - {main}:
        sys.modules.pop(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
    sys.meta_path.insert(0, _Finder(sources))

    def serve(send: Send) -> NoReturn:
        started.append(send)
        raise _Serving

    try:
        with _without_sockets(serve):
            exec(compile(sources[main], main, "exec", dont_inherit=True), vars(module))
    except BaseException:
        # Once it serves, whatever follows is its way of shutting down.
        if not started:
            raise
    if started:
        return started[0]
    if callable(application := vars(module).get("app") or vars(module).get("application")):
        return wsgi.sender(application)
    raise RuntimeError(f"{main} neither starts a server of http.server nor has a WSGI application named app")


@contextmanager
def _without_sockets(serve: Callable[[Send], NoReturn]) -> Iterator[None]:
    def construct(server: Any, address: tuple[str, int], handler: object, *_: object, **__: object) -> None:
        socketserver.BaseServer.__init__(server, address, handler)  # type: ignore[arg-type]
        server.server_name, server.server_port = "localhost", address[1]

    def wait(server: socketserver.BaseServer, *_: object, **__: object) -> NoReturn:
        application = getattr(server, "application", None)
        serve(wsgi.sender(application) if application else lambda hook, body: _exchange(server, hook, body))

    def ignore(*_: object) -> None:
        pass

    stand_ins: list[tuple[object, str, object]] = [
        (socketserver.TCPServer, "__init__", construct),
        (socketserver.TCPServer, "server_close", ignore),
        (socketserver.BaseServer, "serve_forever", wait),
        (socketserver.BaseServer, "handle_request", wait),
        (signal, "signal", ignore),
    ]
    if flask := sys.modules.get("flask"):
        stand_ins.append((flask.Flask, "run", lambda application, *_, **__: serve(wsgi.sender(application))))
    with ExitStack() as stack:
        for owner, name, stand_in in stand_ins:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, stand_in)
        yield


class _Connection:
    """As much of a socket as a request's handler, and the parser of its response, use."""

    def __init__(self, incoming: bytes) -> None:
        self._incoming, self.outgoing = incoming, bytearray()

    def makefile(self, *_: object) -> io.BytesIO:
        return io.BytesIO(self._incoming)

    def sendall(self, data: bytes) -> None:
        self.outgoing += data

    def settimeout(self, *_: object) -> None:
        pass

    setsockopt = settimeout


def _exchange(server: Any, hook: Hook, body: bytes) -> HttpResponse:
    head = f"POST {hook['path']} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    connection = _Connection(head.encode() + body)
    # Its line for each request would fill the host's log with warnings.
    http.server.BaseHTTPRequestHandler.log_request = lambda *_, **__: None  # type: ignore[method-assign]
    server.finish_request(connection, ("127.0.0.1", 0))
    response = http.client.HTTPResponse(_Connection(bytes(connection.outgoing)))  # type: ignore[arg-type]
    response.begin()
    return HttpResponse(response.status, response.read(), {k.lower(): v for k, v in response.getheaders()})


class _Finder:
    """Imports the hook's own modules."""

    def __init__(self, sources: Mapping[str, bytes]) -> None:
        self._sources = sources

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        is_package = any(file.startswith(f"{stem}/") for file in self._sources)
        if not is_package and f"{stem}.py" not in self._sources:
            return None
        origin = f"{stem}/__init__.py" if is_package else f"{stem}.py"
        return ModuleSpec(fullname, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        module.__file__ = file = module.__spec__.origin
        exec(compile(self._sources.get(file, b""), file, "exec", dont_inherit=True), vars(module))
