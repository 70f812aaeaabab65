"""Handing a token to the console's page. It travels in the address's fragment, which browsers never send."""

import os
import secrets
import threading
import time
import webbrowser
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlencode, urlsplit

from retinue.cli.auth.tokens import check_scopes
from retinue.cli.terminal import print_stderr
from retinue.clients.discovery import LOCAL_SUBJECT, discover, local_endpoints
from retinue.core import scopes
from retinue.core.errors import FailedPrecondition, InvalidArgument
from retinue.core.text import well_formed
from retinue.runtime.auth.keys import HomeKeys
from retinue.runtime.auth.tokens import DEFAULT_TENANT, Tokens
from retinue.runtime.home import Home

HOST = "127.0.0.1"
LOCAL_TOKEN_SECONDS = 12 * 3600
BROWSER_SECONDS = 30


def open_console(
    view: str, *, url: str = "", more_scopes: Sequence[str] = (), opens_browser: bool = True, port: int = 0
) -> None:
    """`view` is an address below `/console/`, and may have a query. A `port` leads there until Ctrl-C."""
    page = f"{_gateway(url)}/console/{quote(well_formed(view).lstrip('/'), safe='/?=&%')}"
    credentials = {"token": _token(url, more_scopes), "tenant": os.environ.get("RETINUE_TENANT", "")}
    signed_in = f"{page}#{urlencode({name: value for name, value in credentials.items() if value})}"
    if port:
        _redirect_until_interrupted(signed_in, port, opens_browser)
    elif opens_browser and _send_browser_to(signed_in):
        print(page)
    else:
        print(signed_in)
        print_stderr("Open this address. It holds a token, so keep it to yourself.")


def _gateway(url: str) -> str:
    if not url:
        if os.environ.get("RETINUE_ADDRESS"):
            raise InvalidArgument("RETINUE_ADDRESS names a remote installation; give its gateway with --url")
        return local_endpoints()["http"]
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.netloc.isascii():
            return f"{parts.scheme}://{parts.netloc}"
    except ValueError:
        pass
    raise InvalidArgument(f"--url must be a gateway's address, such as https://retinue.example, not {url!r}")


def _token(url: str, more_scopes: Sequence[str]) -> str:
    given = os.environ.get("RETINUE_TOKEN", "").strip()
    if given or os.environ.get("RETINUE_ADDRESS"):
        if more_scopes:
            raise InvalidArgument("--scope cannot add to the token of RETINUE_TOKEN or `retinue login`")
        return well_formed(given) or discover(None, None, None, {}).token()
    if url:
        raise InvalidArgument("with --url, set RETINUE_TOKEN, or set RETINUE_ADDRESS and run `retinue login`")
    check_scopes(list(more_scopes))
    tenant = os.environ.get("RETINUE_TENANT") or DEFAULT_TENANT
    granted = {*scopes.CLIENT, scopes.OPERATOR, *more_scopes}
    return Tokens(HomeKeys(Home.current())).issue(LOCAL_SUBJECT, tenant, granted, LOCAL_TOKEN_SECONDS)


def _redirect_until_interrupted(address: str, port: int, opens_browser: bool) -> None:
    path = f"/{secrets.token_urlsafe(24)}"
    try:
        server = _redirect_server({path: address}.get, port)
    except OSError:
        raise FailedPrecondition(f"cannot listen on {HOST}:{port}; give another --port") from None
    with server:
        print(f"http://{HOST}:{port}{path}", flush=True)
        print_stderr("This address leads to the console, signed in, so keep it to yourself. Ctrl-C stops.")
        if opens_browser:
            threading.Thread(target=_send_browser_to, args=[address], daemon=True).start()
        server.serve_forever()


def _send_browser_to(address: str) -> bool:
    """Any local user can read a browser's command line, so that gets only a redirect that works once."""
    path, finished = f"/{secrets.token_urlsafe(24)}", threading.Event()
    unused = {path: address}
    with _redirect_server(lambda asked: unused.pop(asked, None), 0, finished.set) as server:

        def start_browser() -> None:
            # With some browsers, this returns only when they exit.
            if not webbrowser.open(f"http://{HOST}:{server.server_port}{path}"):
                finished.set()

        threading.Thread(target=start_browser, daemon=True).start()
        server.timeout, deadline = 0.1, time.monotonic() + BROWSER_SECONDS
        while not finished.is_set() and time.monotonic() < deadline:
            server.handle_request()
    return not unused


def _redirect_server(
    location_of: Callable[[str], str | None], port: int, on_sent: Callable[[], None] = lambda: None
) -> ThreadingHTTPServer:
    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not (location := location_of(self.path)):
                self.send_error(404)
                return
            self.send_response(303)
            self.send_header("Location", location)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            on_sent()

        def log_message(self, *_: object) -> None:
            pass

    return ThreadingHTTPServer((HOST, port), Redirect)
