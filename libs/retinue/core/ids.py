"""Identifiers that the services assign."""

import hashlib
import json
import secrets

SESSION_PREFIX = "ses_"
WORKSPACE_PREFIX = "wsp_"


def derived_id(prefix: str, *source: str | int) -> str:
    """The id that `source` always gives, so that a retry finds what the first try made."""
    return prefix + hashlib.sha256(json.dumps(source).encode()).hexdigest()[:24]


def id_for_request(prefix: str, tenant: str, request_id: str) -> str:
    """An id tied to `request_id`, or a fresh one if the caller gave none."""
    return derived_id(prefix, tenant, request_id or secrets.token_hex())


def own_workspace(session: str) -> str:
    """The id of the workspace that a session gets when it names none."""
    return WORKSPACE_PREFIX + session


def session_of_workspace(workspace: str) -> str:
    """The session whose own workspace has this id, if it is such an id."""
    return (
        workspace.removeprefix(WORKSPACE_PREFIX)
        if workspace.startswith(own_workspace(SESSION_PREFIX))
        else ""
    )
