"""The handlers of ApprovalService."""

from retinue.api.sessions.v1 import approvals_pb2 as pb
from retinue.clients.peers import Peers
from retinue.core import scopes
from retinue.core.errors import NotFound, PermissionDenied
from retinue.core.ids import SESSION_PREFIX
from retinue.core.journal.wait_kinds import APPROVAL
from retinue.runtime.auth.caller import Caller
from retinue.sessions.approvals import verdicts
from retinue.sessions.approvals.readers import approver_scopes
from retinue.sessions.journal import inputs
from retinue.sessions.journal.intake import caller_provenance
from retinue.sessions.journal.store import Journals
from retinue.sessions.waits import store as wait_store
from retinue.sessions.waits.answers import approval_record
from retinue.sessions.waits.store import Visibility, Wait


class ApprovalHandlers:
    def __init__(self, journals: Journals, peers: Peers) -> None:
        self._journals, self._peers = journals, peers

    async def ListApprovals(
        self, request: pb.ListApprovalsRequest, caller: Caller
    ) -> pb.ListApprovalsResponse:
        session = request.session
        # An approver may give the id of another tenant's session.
        if session and not (session.startswith(SESSION_PREFIX) and approver_scopes(caller)):
            session = (await self._journals.get(caller.tenant, session)).id
        listed = await wait_store.list_approvals(
            self._journals.database, _visibility(caller), session, request, caller
        )
        for approval in listed.approvals:
            await self._peers.content(approval.tenant).inline(approval)
        return listed

    async def ResolveApproval(
        self, request: pb.ResolveApprovalRequest, caller: Caller
    ) -> pb.ResolveApprovalResponse:
        wait = await wait_store.get(self._journals.database, _visibility(caller), APPROVAL, request.id)
        _require_approver(caller, wait.asked.approval_asked.approver_scope)
        if request.session:
            await self._require_in_session(wait, request.session)
        record = approval_record(wait.asked, request.approved, request.reason)
        record.provenance.CopyFrom(caller_provenance(caller))
        async with self._journals.open(wait.tenant, wait.session) as journal:
            await verdicts.answer(journal, wait, record, inputs.digest(request))
        return pb.ResolveApprovalResponse()

    async def _require_in_session(self, wait: Wait, name: str) -> None:
        """A child's approval is in the sessions of its ancestors too."""
        named, session = (await self._journals.get(wait.tenant, name)).id, wait.session
        while session and session != named:
            session = (await self._journals.get(wait.tenant, session)).parent
        if not session:
            raise NotFound(f"there is no approval {wait.id} in the session {name}", "WAIT_NOT_FOUND")


def _require_approver(caller: Caller, demanded: str) -> None:
    if not demanded:
        caller.require(scopes.APPROVALS)
    elif demanded not in approver_scopes(caller):
        message = f"this call needs the scope {scopes.APPROVER_PREFIX}{demanded}; the token lacks it"
        raise PermissionDenied(message, "MISSING_SCOPE")


def _visibility(caller: Caller) -> Visibility:
    return Visibility(caller.tenant if scopes.APPROVALS in caller.scopes else None, approver_scopes(caller))
