"""A threaded HTTP server on 127.0.0.1 that records requests and can be told to misbehave."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str  # still percent-encoded
    query: dict
    headers: Message
    body: bytes


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


class Loopback:
    """Subclasses define `answer(request)`. Use it in a `with` block."""

    def __init__(self):
        self.requests = []
        self._faults = []
        self._closing = threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                query = dict(parse_qsl(url.query))
                reply = owner._reply(Request(self.command, url.path, query, self.headers, body))
                with suppress(ConnectionError):
                    self.send_response(reply.status)
                    for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    if self.command != "HEAD":
                        self.wfile.write(reply.body)

            do_GET = do_HEAD = do_POST = do_PATCH = serve

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, containing, reply, times=10**6):
        """Answer the next requests whose path contains the text with `reply`; None hangs."""
        self._faults.append([containing, reply, times])

    def recover(self):
        self._faults.clear()

    def _reply(self, request):
        self.requests.append(request)
        for fault in self._faults:
            if fault[0] in request.path and fault[2] > 0:
                fault[2] -= 1
                if fault[1] is None:
                    self._closing.wait()
                return fault[1] or Reply(503)
        return self.answer(request)
