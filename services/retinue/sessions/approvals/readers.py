"""What an approver may read: a conversation, while an approval in it waits for one of their scopes."""

from contextlib import suppress
from dataclasses import dataclass

from retinue.api.sessions.v1.sessions_pb2 import Session
from retinue.core import scopes
from retinue.core.errors import NotFound, PermissionDenied
from retinue.core.ids import SESSION_PREFIX
from retinue.runtime.auth.caller import Caller
from retinue.sessions.journal.root_rows import session_not_found
from retinue.sessions.journal.store import Journals
from retinue.sessions.waits import store as wait_store


@dataclass(frozen=True)
class Readable:
    tenant: str
    root: Session
    as_approver: bool = False
    """The right then ends with the approval, so it covers no record after `root.head_seq`."""


def approver_scopes(caller: Caller) -> list[str]:
    """A user's token has none, whatever it claims."""
    return [] if caller.user else caller.scopes_under(scopes.APPROVER_PREFIX)


def may_be_approver(caller: Caller) -> bool:
    return scopes.SESSIONS_READ not in caller.scopes or bool(approver_scopes(caller))


async def find_readable(journals: Journals, caller: Caller, name: str) -> Readable:
    if not may_be_approver(caller):
        return Readable(caller.tenant, await journals.get(caller.tenant, name))
    reads_own, session = scopes.SESSIONS_READ in caller.scopes, name
    if reads_own or not name.startswith(SESSION_PREFIX):
        with suppress(NotFound):
            root = await journals.get(caller.tenant, name)
            if reads_own:
                return Readable(caller.tenant, root)
            session = root.id
    if tenant := await wait_store.tenant_awaiting(journals.database, approver_scopes(caller), session):
        return Readable(tenant, await journals.get(tenant, session), as_approver=True)
    if reads_own:
        raise session_not_found(name)
    message = f"no approval in {name} waits for this token, and it lacks the scope {scopes.SESSIONS_READ}"
    raise PermissionDenied(message, "MISSING_SCOPE")
