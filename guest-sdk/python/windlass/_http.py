"""One HTTP exchange over wasi:http. It runs only inside the component."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams, types

from ._context import HttpRequest, HttpResponse
from ._response import Retry

_LONGEST_WRITE = 4096


def fetch(request: HttpRequest) -> HttpResponse:
    # Errors show in the parent's status, so they leave out credentials, the path and the query.
    url = urlsplit(request.url)
    authority = url.netloc.rpartition("@")[2]
    if url.scheme not in ("http", "https") or not authority:
        raise Retry("HttpFailed", "the URL is not a valid http or https URL")
    headers = [(name, value.encode()) for name, value in request.headers.items() if name.lower() != "content-length"]
    if request.body:
        headers.append(("content-length", str(len(request.body)).encode()))
    try:
        outgoing = types.OutgoingRequest(types.Fields.from_list(headers))
        known_method = getattr(types, f"Method_{request.method.title()}", None)
        outgoing.set_method(known_method() if known_method else types.Method_Other(request.method))
        outgoing.set_scheme(types.Scheme_Https() if url.scheme == "https" else types.Scheme_Http())
        outgoing.set_authority(authority)
        outgoing.set_path_with_query((url.path or "/") + (f"?{url.query}" if url.query else ""))
        return _exchange(outgoing, request.body)
    except Err as error:
        cause = _explain(error.value)
    raise Retry("HttpFailed", f"{request.method} {url.scheme}://{authority}: {cause}")


def _exchange(outgoing: types.OutgoingRequest, content: bytes) -> HttpResponse:
    body = outgoing.body()
    with outgoing_handler.handle(outgoing, None) as future:
        # If sending fails, the response says why.
        with suppress(Err), body.write() as stream:
            for start in range(0, len(content), _LONGEST_WRITE):
                stream.blocking_write_and_flush(content[start : start + _LONGEST_WRITE])
        with suppress(Err):
            types.OutgoingBody.finish(body, None)
        with future.subscribe() as ready:
            ready.block()
        taken = future.get()
    assert isinstance(taken, Ok), "the response is ready, and is taken once"
    result = taken.value
    if isinstance(result, Err):
        raise result
    with result.value as incoming:
        headers: dict[str, str] = {}
        with incoming.headers() as fields:
            for name, value in fields.entries():
                earlier = f"{headers[name]}, " if name in headers else ""
                headers[name] = earlier + value.decode("latin-1")
        with incoming.consume() as received, received.stream() as stream:
            return HttpResponse(incoming.status(), _read_all(stream), headers)


def _read_all(stream: streams.InputStream) -> bytes:
    content = bytearray()
    try:
        while True:
            content += stream.blocking_read(1 << 16)
    except Err as error:
        if not isinstance(error.value, streams.StreamError_Closed):
            raise
    return bytes(content)


def _explain(error: object) -> str:
    if isinstance(error, streams.StreamError_LastOperationFailed):
        return "the response was cut short or is too large"
    variant, _, case = type(error).__name__.partition("_")
    if variant != "ErrorCode":
        return "the method, the URL or a header is malformed or forbidden"
    code = re.sub("(?<=.)(?=[A-Z])", "-", case).lower()
    detail = getattr(error, "value", None)
    return f"{code}: {detail}" if isinstance(detail, str) else code
