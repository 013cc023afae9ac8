"""The ways in which a Python hook serves."""

import sys
from collections.abc import Iterator

import pytest

from metacontroller import script
from metacontroller.plan import Hook

HOOK = Hook(url="http://h/sync?a=1", path="/sync?a=1", version="v1", strict=False)
HANDLER = """
import http.server, socketserver, sys
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode() + body)
"""
APPLICATION = """
def app(environ, start):
    start("200 OK", [])
    return [f"{environ['PATH_INFO']}?{environ['QUERY_STRING']}".encode(), environ["wsgi.input"].read()]
"""


@pytest.fixture(autouse=True)
def own_interpreter_state(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "argv", sys.argv)
    yield


@pytest.mark.parametrize(
    "source",
    [
        HANDLER + "http.server.HTTPServer(('', 80), Handler).serve_forever()",
        HANDLER + "if __name__ == '__main__':\n  http.server.ThreadingHTTPServer(('', 80), Handler).serve_forever()",
        HANDLER + "with socketserver.TCPServer(('', 80), Handler) as s:\n  while True: s.handle_request()",
        HANDLER + "try: http.server.HTTPServer(('', 80), Handler).serve_forever()\nexcept: sys.exit(1)",
        "\ufeff" + HANDLER.replace("\n", "\r\n") + "http.server.HTTPServer(('', 80), Handler).serve_forever()",
        "from own.parts import Handler, http\nhttp.server.HTTPServer(('', 80), Handler).serve_forever()",
        APPLICATION,
        APPLICATION + "from wsgiref.simple_server import make_server\nmake_server('', 80, app).serve_forever()",
    ],
)
def test_a_hook_answers_with_no_socket(source: str) -> None:
    send = script.load("sync.py", {"sync.py": source.encode(), "own/parts.py": HANDLER.encode()})
    for body in (b"one", "é".encode()):
        response = send(HOOK, body)
        assert (response.status, response.body) == (200, b"/sync?a=1" + body)


def test_a_script_that_serves_nothing_is_refused() -> None:
    with pytest.raises(RuntimeError, match="neither starts a server"):
        script.load("sync.py", {"sync.py": HANDLER.encode()})
