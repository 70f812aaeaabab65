"""The handlers of ScheduleService."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.execution.v1.workspaces_pb2 import GetWorkspaceRequest
from retinue.api.sessions.v1 import schedules_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance
from retinue.api.sessions.v1.sessions_pb2 import Session, SessionOptions, TurnOptions
from retinue.clients.peers import Peers
from retinue.core import scopes
from retinue.core.errors import FailedPrecondition, InvalidArgument, PermissionDenied
from retinue.core.ids import derived_id
from retinue.core.journal.records import text_of
from retinue.core.workflows import ScheduleRef
from retinue.runtime.auth.caller import Caller
from retinue.runtime.grpc.user_access import NOT_FOR_USERS
from retinue.sessions.journal import inputs, roots
from retinue.sessions.journal.intake import Intake, caller_provenance, sender_token
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.store import Journals
from retinue.sessions.quotas import plans
from retinue.sessions.schedules import store, times
from retinue.sessions.schedules.firing import Firing
from retinue.sessions.schedules.grants import Grants, grant_columns
from retinue.sessions.schedules.timers import Timers
from retinue.sessions.tenants import store as tenant_store
from retinue.sessions.turns import store as turn_store

PREFIX = "sch_"


@dataclass(frozen=True)
class _Draft:
    tenant: str
    id: str
    request_digest: bytes
    root: Session
    """The session that gets the message. It has no id if each firing makes a new one."""
    text: str
    timing: pb.Timing
    sender: Provenance
    grant: dict[str, Any]
    options: TurnOptions
    new_session: SessionOptions | None = None
    planning_turn: int = 0
    """For a follow-up: the turn that plans it."""


class ScheduleHandlers:
    def __init__(
        self, journals: Journals, intake: Intake, timers: Timers, peers: Peers, grants: Grants
    ) -> None:
        self._journals, self._database, self._settings = journals, journals.database, journals.settings
        self._intake, self._timers, self._peers, self._grants = intake, timers, peers, grants
        self._firing = Firing(journals, intake, timers, grants)

    async def CreateSchedule(
        self, request: pb.CreateScheduleRequest, caller: Caller
    ) -> pb.CreateScheduleResponse:
        if request.pre_approved:
            _require_approver(caller)
        if request.session:
            root = await self._journals.get(caller.tenant, request.session)
            roots.require_top_level(root, "schedule the message for that session")
        else:
            request.new_session.user = request.new_session.user or request.user
            root = await self._example_root(request.new_session, caller)
        draft = _Draft(
            caller.tenant,
            derived_id(PREFIX, caller.tenant, root.user, request.request_id or secrets.token_hex()),
            inputs.digest(request) + root.id.encode(),
            root,
            request.text,
            request.timing,
            caller_provenance(caller),
            grant_columns(caller.tenant, root.user, sender_token(caller), datetime.now(UTC)),
            TurnOptions(pre_approved=request.pre_approved),
            None if request.session else request.new_session,
        )
        return pb.CreateScheduleResponse(schedule=await self._create(draft))

    async def PlanFollowUp(self, request: pb.PlanFollowUpRequest, caller: Caller) -> pb.PlanFollowUpResponse:
        async with self._journals.open(caller.tenant, request.key.session) as journal:
            roots.require_running(journal.root, request.key.turn)
            roots.require_real(journal.root)
            # A later turn of the parent would not be held to the child's permissions.
            roots.require_top_level(journal.root, "only that session can plan a follow-up")
            turn = await turn_store.read_row(journal)
        root, sender, given = (
            journal.root,
            Provenance.FromString(turn.sender),
            TurnOptions.FromString(turn.options),
        )
        grant = grant_columns(caller.tenant, root.user, sender.token, turn.start_time)
        if self._grants.is_revoked(grant["grant_keys"], turn.start_time):
            raise PermissionDenied("the token that began this turn has been revoked", "TOKEN_REVOKED")
        sender.ClearField("trace_parent")
        # The caller's limits still bind, but nothing that needs the caller. A chat can always be asked.
        options = TurnOptions(
            limits=given.limits, model=given.model, interactive=bool(sender.contact_channel)
        )
        name = derived_id(PREFIX, root.id, request.key.turn, request.step, request.position)
        draft = _Draft(
            caller.tenant,
            name,
            b"",
            root,
            request.text,
            request.timing,
            sender,
            grant,
            options,
            planning_turn=request.key.turn,
        )
        return pb.PlanFollowUpResponse(schedule=await self._create(draft))

    async def GetSchedule(self, request: pb.GetScheduleRequest, caller: Caller) -> pb.GetScheduleResponse:
        async with self._database.connection() as connection:
            row = await _get(connection, caller, request.id)
        return pb.GetScheduleResponse(schedule=store.to_proto(row))

    async def ListSchedules(
        self, request: pb.ListSchedulesRequest, caller: Caller
    ) -> pb.ListSchedulesResponse:
        equal = {"user": request.user} if request.user else {}
        if request.session:
            equal["session"] = (await self._journals.get(caller.tenant, request.session)).id
        async with self._database.connection() as connection:
            return await store.list_page(connection, caller, request, **equal)

    async def PauseSchedule(
        self, request: pb.PauseScheduleRequest, caller: Caller
    ) -> pb.PauseScheduleResponse:
        async with self._database.transaction() as tx:
            row = store.require_pending(await _get(tx, caller, request.id, lock=True))
            if row.state == store.ACTIVE:
                row = await store.change(tx, row, state=store.PAUSED, reason="") or row
        self._timers.changed(row)
        return pb.PauseScheduleResponse(schedule=store.to_proto(row))

    async def ResumeSchedule(
        self, request: pb.ResumeScheduleRequest, caller: Caller
    ) -> pb.ResumeScheduleResponse:
        async with self._database.transaction() as tx:
            row = store.require_pending(await _get(tx, caller, request.id, lock=True))
            if row.state == store.PAUSED:
                await plans.require_enabled(tx, caller.tenant, self._settings, "schedules")
                if TurnOptions.FromString(row.options).pre_approved:
                    _require_approver(caller)
                due = row.next_time
                if row.cron and due <= row.now:
                    due = times.next_time(row.cron, row.time_zone, row.now)
                grant = grant_columns(caller.tenant, row.user, sender_token(caller), datetime.now(UTC))
                row = (
                    await store.change(tx, row, state=store.ACTIVE, reason="", next_time=due, **grant) or row
                )
        self._timers.changed(row)
        return pb.ResumeScheduleResponse(schedule=store.to_proto(row))

    async def TriggerSchedule(
        self, request: pb.TriggerScheduleRequest, caller: Caller
    ) -> pb.TriggerScheduleResponse:
        async with self._database.connection() as connection:
            row = await _get(connection, caller, request.id)
        if TurnOptions.FromString(row.options).pre_approved:
            _require_approver(caller)
        row = await self._firing.trigger(row, request.request_id or secrets.token_hex())
        return pb.TriggerScheduleResponse(schedule=store.to_proto(row))

    async def DeleteSchedule(
        self, request: pb.DeleteScheduleRequest, caller: Caller
    ) -> pb.DeleteScheduleResponse:
        async with self._database.transaction() as tx:
            row = await _get(tx, caller, request.id, lock=True, even_if_deleted=True)
            row = await store.change(tx, row, state=store.DELETED) or row
        self._timers.changed(row)
        return pb.DeleteScheduleResponse()

    async def FireSchedule(self, request: pb.FireScheduleRequest, caller: Caller) -> pb.FireScheduleResponse:
        seconds = await self._firing.fire(ScheduleRef(caller.tenant, request.id))
        return pb.FireScheduleResponse(seconds_left=seconds)

    async def _example_root(self, options: SessionOptions, caller: Caller) -> Session:
        if caller.user:
            raise PermissionDenied("a user's token can only schedule a message for a session", NOT_FOR_USERS)
        if options.name:
            raise InvalidArgument("a schedule's new sessions cannot share a name; use labels", "INVALID_NAME")
        if options.workspace:
            caller.require(scopes.WORKSPACES)
            request = GetWorkspaceRequest(workspace=options.workspace)
            await self._peers.workspaces(caller.tenant).GetWorkspace(request)
        return roots.new_root("", options)

    async def _create(self, draft: _Draft) -> pb.Schedule:
        tenant, root = draft.tenant, draft.root
        async with self._database.connection() as connection:
            if earlier := await _earlier(connection, draft):
                return earlier
            timing = await self._read_timing(connection, draft)
        body = pb.Schedule(text=await self._filtered_text(draft), new_session=draft.new_session)
        async with self._database.transaction() as tx:
            if root.id:
                # A purge or an expiry then either makes this fail, or comes later and finds the schedule.
                current = await self._journals.lock_root(tx, tenant, root.id)
                roots.require_open(current)
                if draft.planning_turn:
                    roots.require_running(current, draft.planning_turn)
            await store.lock_owner(tx, tenant, root.user)
            if earlier := await _earlier(tx, draft):
                return earlier
            place: dict[str, Any] = dict(tenant=tenant, user=root.user, session=root.id or None)
            place["follow_up"] = bool(draft.planning_turn)
            await store.require_room(tx, self._settings.sessions, **place)
            row = await store.add(
                tx,
                **place | timing | draft.grant,
                id=draft.id,
                request_digest=draft.request_digest,
                body=body.SerializeToString(),
                sender=draft.sender.SerializeToString(),
                options=draft.options.SerializeToString(),
            )
        self._timers.changed(row)
        return store.to_proto(row)

    async def _read_timing(self, connection: AsyncConnection, draft: _Draft) -> dict[str, Any]:
        await plans.require_enabled(connection, draft.tenant, self._settings, "schedules")
        timing, tenant_zone = draft.timing, (await tenant_store.get(connection, draft.tenant)).time_zone
        zone = timing.time_zone or draft.root.time_zone or tenant_zone or "UTC"
        due = times.first_time(timing, zone, (await connection.execute(select(func.now()))).scalar_one())
        return dict(next_time=due, time_zone=zone, cron=timing.cron and times.cron_fields(timing.cron))

    async def _filtered_text(self, draft: _Draft) -> str:
        if not draft.text.strip():
            raise InvalidArgument("the message is empty; give it text", "EMPTY_MESSAGE")
        message = inputs.task_message("", draft.text)
        await self._intake.filter_message(draft.tenant, draft.root, message)
        return text_of(message.user_message.parts)


async def _earlier(connection: AsyncConnection, draft: _Draft) -> pb.Schedule | None:
    """The schedule that an earlier try of the same request made."""
    row = await store.find(connection, draft.tenant, draft.id)
    if row is None:
        return None
    inputs.require_same_request(row.request_digest, draft.request_digest)
    if row.state == store.DELETED:
        raise FailedPrecondition("the schedule that this request made was deleted", "SCHEDULE_DELETED")
    return store.to_proto(row)


async def _get(
    connection: AsyncConnection,
    caller: Caller,
    name: str,
    *,
    lock: bool = False,
    even_if_deleted: bool = False,
) -> AnyRow:
    row = await store.find(connection, caller.tenant, name, lock=lock)
    if row is None or (row.state == store.DELETED and not even_if_deleted):
        raise store.not_found(name)
    return row


def _require_approver(caller: Caller) -> None:
    if caller.user:
        raise PermissionDenied("a user's token cannot approve a schedule's calls in advance", NOT_FOR_USERS)
    caller.require(scopes.APPROVALS)
