"""The live page's web server."""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from densiflow.reports.live.follow import Update
from densiflow.reports.page import render, to_json
from densiflow.schemas.errors import UserError

Updates = Callable[[str | None, str], Update]
"""Gives the page and its status, for a selected stream and a search."""


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(
        self, title: str, updates: Updates, host: str, port: int, names: list[str]
    ) -> None:
        self.updates = updates
        self.shell = render(title, [])
        self._names = {name.lower() for name in ("localhost", host, *names)}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        address, port = self.socket.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        self.on_loopback = bound.is_loopback
        shown = "localhost" if bound.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{port}/"

    def answers_to(self, host_header: str) -> bool:
        """Guards against DNS rebinding, where a web site points its own name at this address.

        That needs a name, so any plain address passes.
        """
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self.server.answers_to(self.headers.get("Host", "")):
            refusal = "This page is not served under that name. Fix: add --allow-host NAME."
            self._send(HTTPStatus.FORBIDDEN, "text/plain", refusal)
        elif path == "/":
            self._send(HTTPStatus.OK, "text/html", self.server.shell)
        elif path == "/page.json":
            asked = dict(parse_qsl(query, keep_blank_values=True))
            update = self.server.updates(asked.get("stream"), asked.get("search", ""))
            self._send(HTTPStatus.OK, "application/json", to_json(update))
        else:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", "The page is at /.")

    def _send(self, status: HTTPStatus, content_type: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):  # A tab was closed.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each refresh would bury the terminal."""


@contextmanager
def serving(
    title: str, updates: Updates, host: str, port: int, names: list[str]
) -> Iterator[Server]:
    """Serves from other threads. Browsers may use an address, `localhost`, `host` or `names`."""
    try:
        server = Server(title, updates, host, port, names)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Fix: give another --port or --host."
        ) from None
    with server:
        Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
