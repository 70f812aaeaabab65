"""The environment variables that a command starts with."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from retinue.runtime.settings.execution import Execution, Profile

_LOCAL = "localhost,127.0.0.1,::1"


def declared_variables(settings: Execution, profile: Profile) -> dict[str, str]:
    """As the operator wrote them, so nothing here depends on a workspace."""
    inherited = {name: os.environ[name] for name in settings.shell_environment if name in os.environ}
    search_path = inherited.get("PATH", os.defpath)
    own = {name: value.replace("{PATH}", search_path) for name, value in profile.environment.items()}
    return inherited | own


def variables(settings: Execution, profile: Profile, workspace: Path) -> dict[str, str]:
    declared = declared_variables(settings, profile)
    for name in profile.environment:
        declared[name] = declared[name].replace("{workspace}", str(workspace))
    return _proxy_variables(profile) | declared


def _proxy_variables(profile: Profile) -> dict[str, str]:
    if (proxy := profile.http_proxy) is None:
        return {}
    host = proxy.host
    # A command cannot look a name up, so it is given the address.
    with suppress(OSError):
        found = socket.getaddrinfo(host, proxy.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])
        host = f"[{address[0]}]" if family == socket.AF_INET6 else str(address[0])
    user = f"{proxy.username}:{proxy.password or ''}@" if proxy.username else ""
    url = f"http://{user}{host}:{proxy.port}"
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": _LOCAL}
    return lower | {name.upper(): value for name, value in lower.items()}
