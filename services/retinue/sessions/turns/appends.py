"""Appending a worker's records: each exactly once, and none from an attempt that a later one has replaced.

An append checks the records against what it knows of the session and its turn, and writes only if neither has
changed (optimistic concurrency). If one has, it reads them and starts again. Most appends take one statement,
which also stores the request's manifest and opens the next step.
"""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from weakref import WeakValueDictionary

from sqlalchemy import any_, bindparam, func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import turns_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.core.errors import Aborted
from retinue.core.journal.records import kind_of
from retinue.core.journal.wait_kinds import WAIT_KINDS
from retinue.runtime.database.connections import driver_of
from retinue.runtime.database.statements import Statement, given
from retinue.sessions.journal.appending import ROOT_UNCHANGED, Journal, WriteConflict, write_statement
from retinue.sessions.journal.keys import key_of
from retinue.sessions.journal.store import Journals
from retinue.sessions.manifests import store as manifest_store
from retinue.sessions.quotas import store as quota_store
from retinue.sessions.tables import SESSION_KEY, records, roots, turns
from retinue.sessions.turns import steps
from retinue.sessions.turns import store as turn_store
from retinue.sessions.turns.running import RunningTurn, RunningTurns
from retinue.sessions.waits import store as wait_store

# The kinds of record that name the attempt which wrote them.
_FENCED_KINDS = ("assistant_message", "model_failed", "context_reduced")
_FENCE_COLUMNS = ("step", "attempt", "replied_step")
_stored = select(records.c.key).filter_by(**SESSION_KEY).where(records.c.key == any_(bindparam("keys")))
_READ = Statement(
    turn_store.ROOT_AND_TURN.add_columns(func.array(_stored.scalar_subquery()).label("stored_keys"))
)
# The write locks the root and then the turn, like every other writer.
_root_unchanged = select(roots.c.id).filter_by(**ROOT_UNCHANGED).with_for_update().cte()
_turn = (
    update(turns)
    .filter_by(**SESSION_KEY, **given("turn"), **{name: bindparam(f"read_{name}") for name in _FENCE_COLUMNS})
    .where(select(_root_unchanged).exists(), ~_stored.exists())
    .values(replied_step=func.greatest(turns.c.replied_step, bindparam("reply_step")), **steps.OPEN_AHEAD)
    .values(quota_store.ADD_TO_TURN)
    .returning(*turns.c[("tenant", "session", "trust", *_FENCE_COLUMNS)])
    .cte()
)
_returned = [select(_turn.c[name]).scalar_subquery().label(name) for name in ("trust", *_FENCE_COLUMNS)]
_WRITE = write_statement(select(_turn).exists(), returning=_returned)
_WRITE_WITH_MANIFEST = write_statement(
    select(_turn).exists(), also=manifest_store.inserts(_turn), returning=_returned
)


class Appender:
    def __init__(self, journals: Journals, running: RunningTurns) -> None:
        self._journals, self._running = journals, running
        self._locks = WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    async def append(self, tenant: str, request: pb.AppendRecordsRequest) -> pb.AppendRecordsResponse:
        """The response holds only the records that were not stored already."""
        session = request.key.session
        for record in request.records:
            record.turn = request.key.turn
        # This lock only saves retries: the results of parallel tool calls would keep conflicting.
        lock = self._locks.setdefault((tenant, session), asyncio.Lock())
        async with lock, self._journals.database.connection() as connection:
            response = await self._append(connection, tenant, request)
            await manifest_store.redact_if_purged(connection, tenant, session, request.manifest)
        return response

    async def _append(
        self, connection: AsyncConnection, tenant: str, request: pb.AppendRecordsRequest
    ) -> pb.AppendRecordsResponse:
        known = self._running.take(tenant, request.key.session)
        if known and known.root.active_turn == request.key.turn:
            # Only a fresh read can tell whether the attempt is really stale.
            with suppress(Aborted):
                return await self._write(connection, tenant, request, known, ())
        keys = list(map(key_of, request.records))
        while True:
            root, row = await turn_store.read_running(connection, tenant, request.key, _READ, keys=keys)
            with suppress(WriteConflict):
                turn = RunningTurn.of(root, row)
                return await self._write(connection, tenant, request, turn, row.stored_keys)

    async def _write(
        self,
        connection: AsyncConnection,
        tenant: str,
        request: pb.AppendRecordsRequest,
        turn: RunningTurn,
        stored_keys: Collection[str],
    ) -> pb.AppendRecordsResponse:
        # Appending numbers a record, so each try works on a copy.
        sent = pb.AppendRecordsRequest(records=request.records).records
        by_key = {key: record for record in sent if (key := key_of(record)) not in stored_keys}
        if not by_key:
            return pb.AppendRecordsResponse(head_seq=turn.root.head_seq)
        new, journal = list(by_key.values()), Journal(connection, tenant, turn.root, self._journals.settings)
        _require_latest_attempt(turn, sent, new)
        for record in new:
            record.provenance.trust = record.provenance.trust or turn.trust
            if record.HasField("handed_off"):
                record.handed_off.revision = request.snapshot.agent.revision
            journal.append(record)
        written = await _save(journal, turn, by_key, request)
        self._journals.committed(journal)
        self._running.put(tenant, written)
        return pb.AppendRecordsResponse(
            records=new,
            head_seq=turn.root.head_seq,
            opened_step=written.step if written.step != turn.step else 0,
            stored_manifest=request.HasField("manifest"),
        )


def _require_latest_attempt(turn: RunningTurn, sent: Sequence[Record], new: Sequence[Record]) -> None:
    """Fencing: refuse what an attempt writes after a later one has begun, or after the step's reply.

    All that was sent is checked, not only what is new. A summary names no attempt, so it is accepted or
    refused with the records that came with it.
    """
    has_reply = any(record.HasField("assistant_message") for record in new)
    for record in sent:
        if (kind := kind_of(record)) in _FENCED_KINDS:
            is_latest = (record.step, getattr(record, kind).attempt) == (turn.step, turn.attempt)
            if not is_latest or (not has_reply and turn.replied_step >= record.step):
                raise Aborted("a later attempt at this model call has begun", "STALE_ATTEMPT")


async def _save(
    journal: Journal, turn: RunningTurn, by_key: Mapping[str, Record], request: pb.AppendRecordsRequest
) -> RunningTurn:
    """Raises `WriteConflict`, and writes nothing, if the root or the turn has changed or a key is taken."""
    new, snapshot, statement = by_key.values(), request.snapshot, _WRITE
    values: dict[str, object] = {f"read_{name}": getattr(turn, name) for name in _FENCE_COLUMNS}
    values["reply_step"] = max((each.step for each in new if each.HasField("assistant_message")), default=0)
    values["next_step"] = steps.to_open_ahead(request.next_step, journal.settings)
    values |= quota_store.turn_values(journal.usage_by_model.values())
    if request.HasField("manifest"):
        statement, values = _WRITE_WITH_MANIFEST, values | manifest_store.values_of(request.manifest)
    requests = [record for record in new if kind_of(record) in WAIT_KINDS]
    is_handoff = any(record.HasField("handed_off") for record in new)
    if is_handoff:
        journal.root.handed_to, journal.root.agent_revision = snapshot.agent.name, snapshot.agent.revision
    needs_transaction = requests or is_handoff or journal.announcements or journal.forwarded
    async with driver_of(journal.tx).transaction() if needs_transaction else nullcontext():
        if journal.forwarded:
            # Saving locks the parent before it writes, and a child must be locked before its parent.
            await journal.lock()
        row = await journal.save(statement, turn=request.key.turn, keys=list(by_key), **values)
        for record in requests:
            await wait_store.open_wait(journal, record)
        if is_handoff:
            await turn_store.replace_snapshot(journal, snapshot)
    return RunningTurn.of(journal.root, row)
