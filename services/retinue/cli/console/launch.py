"""Handing a token to the console's page. It travels in the address's fragment, which browsers never send."""

import os
import secrets
import threading
import time
import webbrowser
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlencode, urlsplit

from retinue.cli.auth.tokens import check_scopes
from retinue.cli.terminal import print_stderr
from retinue.clients.discovery import LOCAL_SUBJECT, discover, local_endpoints
from retinue.core import scopes
from retinue.core.errors import InvalidArgument
from retinue.core.text import well_formed
from retinue.runtime.auth.keys import HomeKeys
from retinue.runtime.auth.tokens import DEFAULT_TENANT, Tokens
from retinue.runtime.home import Home

LOCAL_TOKEN_SECONDS = 12 * 3600
BROWSER_SECONDS = 30


def open_console(
    view: str, *, url: str = "", more_scopes: Sequence[str] = (), opens_browser: bool = True
) -> None:
    """`view` is an address below `/console/`, and may have a query."""
    page = _page(_gateway(url), view)
    credentials = {"token": _token(url, more_scopes), "tenant": os.environ.get("RETINUE_TENANT", "")}
    signed_in = f"{page}#{urlencode({name: value for name, value in credentials.items() if value})}"
    if opens_browser and _send_browser_to(signed_in):
        print(page)
    else:
        print(signed_in)
        print_stderr("Open this address. It holds a token, so keep it to yourself.")


def serve_console(view: str, port: int, *, opens_browser: bool) -> None:
    """Like `open_console`, but this process runs a gateway of its own until Ctrl-C."""
    import asyncio
    from importlib import import_module

    def announce(origin: str, key: str) -> None:
        signed_in = f"{_page(origin, view)}#token={key}"
        print(signed_in, flush=True)
        print_stderr("Whoever has this address can act with your token. Ctrl-C stops.")
        if opens_browser:
            threading.Thread(target=_send_browser_to, args=[signed_in], daemon=True).start()

    # This runs a role of the installation, so it is loaded by name, as `retinue serve` loads them.
    asyncio.run(import_module("retinue.gateway.loopback").serve(port, announce))


def _page(origin: str, view: str) -> str:
    return f"{origin}/console/{quote(well_formed(view).lstrip('/'), safe='/?=&%')}"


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


def _send_browser_to(address: str) -> bool:
    """Any local user can read a browser's command line, so that gets only a redirect that works once."""
    path, finished = f"/{secrets.token_urlsafe(24)}", threading.Event()
    unused = {path: address}

    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not (location := unused.pop(self.path, None)):
                self.send_error(404)
                return
            self.send_response(303)
            self.send_header("Location", location)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            finished.set()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Redirect) as server:

        def start_browser() -> None:
            # With some browsers, this returns only when they exit.
            if not webbrowser.open(f"http://127.0.0.1:{server.server_port}{path}"):
                finished.set()

        threading.Thread(target=start_browser, daemon=True).start()
        server.timeout, deadline = 0.1, time.monotonic() + BROWSER_SECONDS
        while not finished.is_set() and time.monotonic() < deadline:
            server.handle_request()
    return not unused
