"""Hands requests to a WSGI application, such as Flask's."""

import io
import sys
from collections.abc import Callable, Iterable
from urllib.parse import unquote

from windlass import HttpResponse

from .hooks import Send
from .plan import Hook


def sender(application: Callable[..., Iterable[bytes]]) -> Send:
    def send(hook: Hook, body: bytes) -> HttpResponse:
        heads: list[tuple[str, list[tuple[str, str]]]] = []
        content = bytearray()

        def start_response(status: str, headers: list[tuple[str, str]], _: object = None) -> Callable[[bytes], None]:
            heads.append((status, headers))
            return content.extend

        for chunk in application(_environment(hook["path"], body), start_response):
            content.extend(chunk)
        status, headers = heads[-1]
        return HttpResponse(int(status[:3]), bytes(content), {name.lower(): value for name, value in headers})

    return send


def _environment(target: str, body: bytes) -> dict[str, object]:
    path, _, query = target.partition("?")
    return {
        "REQUEST_METHOD": "POST",
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "CONTENT_TYPE": "application/json",
        "CONTENT_LENGTH": str(len(body)),
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": False,
        "wsgi.run_once": True,
    }
