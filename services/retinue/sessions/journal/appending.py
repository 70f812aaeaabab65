"""Appending records in one write with the change to the session's root."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from typing import Any

from sqlalchemy import CTE, ColumnElement, any_, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.common.v1.parts_pb2 import Usage
from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_UNKNOWN, Record
from retinue.core.errors import Aborted, NotFound
from retinue.core.journal.records import add_usage, kind_of
from retinue.core.journal.wait_kinds import WAIT_KINDS
from retinue.runtime.database.statements import Statement, given, insert_columns
from retinue.runtime.settings import Settings
from retinue.sessions.journal.forwarding import forwarded_record
from retinue.sessions.journal.keys import KINDS_FOUND_BY_KEY, key_of
from retinue.sessions.journal.root_rows import LOCK, MUTABLE_COLUMNS, AnyRow, get_root
from retinue.sessions.journal.roots import advance
from retinue.sessions.quotas import store as quota_store
from retinue.sessions.tables import (
    SESSION_KEY,
    announcements,
    records,
    roots,
)

ANNOUNCED_KINDS = ("turn_ended", *WAIT_KINDS)
ANNOUNCEMENT_RETRY_DELAY = timedelta(seconds=2)
_UNDISTILLED = (roots.c.undistilled_turn, roots.c.undistilled_time)
Rows = list[dict[str, Any]]
"""Records, as rows of the table `records`."""
_RECORD_COLUMNS = ("seq", "key", "body")
INSERT_RECORDS = Statement(insert_columns(records, SESSION_KEY, *_RECORD_COLUMNS))
ROOT_UNCHANGED = dict(
    tenant=SESSION_KEY["tenant"], id=SESSION_KEY["session"], revision=bindparam("read_revision")
)
_bodies = select(records.c.key, records.c.body).filter_by(**SESSION_KEY)
_BY_KEY = Statement(_bodies.where(records.c.key == any_(bindparam("keys"))))
_FROM_SEQ = Statement(_bodies.where(records.c.seq >= bindparam("first")).order_by(records.c.seq))


def write_statement(
    *only_if: ColumnElement[bool], also: Sequence[CTE] = (), returning: Sequence[ColumnElement[Any]] = ()
) -> Statement:
    """One statement that inserts a journal's new records, updates its root and counts its usage."""
    new_records = insert_columns(records, SESSION_KEY, *_RECORD_COLUMNS, only_if=only_if)
    new_usage = quota_store.add_usage_statement(only_if)
    change = update(roots).values(given("update_time", *MUTABLE_COLUMNS)).filter_by(**ROOT_UNCHANGED)
    change = change.values(
        {each: func.coalesce(each, bindparam(f"new_{each.name}", type_=each.type)) for each in _UNDISTILLED}
    )
    change = change.where(*only_if).add_cte(new_records.cte(), new_usage.cte(), *also)
    return Statement(change.returning(roots.c.revision, *returning))


_WRITE = write_statement()


class WriteConflict(Aborted):
    """Another writer changed the session after it was read."""


@dataclass
class Journal:
    """One session as it was read, and the changes that `save` will write to it."""

    tx: AsyncConnection
    tenant: str
    root: pb.Session
    settings: Settings
    new_rows: Rows = field(default_factory=list)
    accepted_messages: int = 0
    usage_by_model: dict[str, Usage] = field(default_factory=dict)
    started_turn: Record | None = None
    """The first message of the turn that this transaction started."""
    signals: list[AnyRow] = field(default_factory=list)
    """The signals that this transaction put in the outbox."""
    announcements: list[int] = field(default_factory=list)
    """The sequence numbers of the new records that contacts must be told of."""
    forwarded: list[Record] = field(default_factory=list)
    """Records to append to the parent's journal."""
    turn_to_distil: int | None = None
    """The turn that this transaction ended, if it is to be distilled."""
    locked_parent: "Journal | None" = None

    @property
    def key(self) -> dict[str, Any]:
        return {"tenant": self.tenant, "session": self.root.id}

    def append(self, record: Record, key: str = "") -> None:
        self.new_rows.append(_next_row(self.root, record, key))
        for call in (record.assistant_message, record.summary):
            if call.usage.ByteSize():
                add_usage(self.usage_by_model.setdefault(call.model or "unknown", Usage()), call.usage)
        # No webhook, chat or memory hears of a child's records, or of a scratch session's.
        is_heard = not self.root.parent and not self.root.HasField("scratch")
        has_listener = self.settings.contacts.event_url or self.root.channel_type
        if has_listener and is_heard and kind_of(record) in ANNOUNCED_KINDS:
            self.announcements.append(record.seq)
        memory = self.settings.memory
        if record.HasField("turn_ended") and memory.enabled and memory.distil and is_heard:
            self.turn_to_distil = self.turn_to_distil or record.turn
        self.forward_to_parent(record)

    def forward_to_parent(self, record: Record) -> None:
        if self.root.parent and (shown := forwarded_record(self.root, record)):
            self.forwarded.append(shown)

    async def lock(self) -> None:
        """Lock the root of a journal that was read without `Journals.open`."""
        await get_root(self.tx, LOCK, self.tenant, self.root.id)

    async def lock_parent(self) -> "Journal":
        """To avoid deadlocks, a child is always locked before its parent."""
        if self.locked_parent is None:
            root = await get_root(self.tx, LOCK, self.tenant, self.root.parent)
            self.locked_parent = Journal(self.tx, self.tenant, root, self.settings)
        return self.locked_parent

    async def lock_top(self) -> "Journal":
        """The ancestor that has no parent, or this journal."""
        return await (await self.lock_parent()).lock_top() if self.root.parent else self

    def with_locked_ancestors(self) -> Iterator["Journal"]:
        journal: Journal | None = self
        while journal:
            yield journal
            journal = journal.locked_parent

    async def records_by_key(self, keys: Sequence[str]) -> dict[str, Record]:
        rows = await _BY_KEY.all(self.tx, **self.key, keys=list(keys))
        return {row.key: Record.FromString(row.body) for row in rows}

    async def records_from(self, first_seq: int) -> list[Record]:
        rows = await _FROM_SEQ.all(self.tx, **self.key, first=first_seq)
        return [Record.FromString(row.body) for row in rows]

    async def save(self, statement: Statement = _WRITE, **values: object) -> Any:
        """Write the changes, and what they add to the journals of ancestors. Returns the statement's row.

        `statement` comes from `write_statement`, and `values` fill the parameters of its conditions.
        """
        # All roots are locked before the first write, since a whole family counts usage in the same rows.
        for journal in self.with_locked_ancestors():
            await journal._append_to_parent()
        written = await self._write(statement, **values)
        for ancestor in self.locked_parent.with_locked_ancestors() if self.locked_parent else ():
            await ancestor._write(_WRITE)
        return written

    async def _append_to_parent(self) -> None:
        """Only while the parent exists and is still in the turn that started this child."""
        if self.forwarded:
            with suppress(NotFound):
                parent = await self.lock_parent()
                if parent.root.active_turn == self.root.errand.turn:
                    for record in self.forwarded:
                        parent.append(record)

    async def _write(self, statement: Statement, **values: object) -> Any:
        root = self.root
        if self.new_rows:
            root.update_time.GetCurrentTime()
        elif not self.accepted_messages:
            return None
        values |= (
            {name: getattr(root, name) for name in MUTABLE_COLUMNS} | columns_of(self.new_rows) | self.key
        )
        values |= quota_store.usage_values(root, self.accepted_messages, self.usage_by_model)
        values["read_revision"] = root.revision - len(self.new_rows)
        values["update_time"] = root.update_time.ToDatetime(UTC)
        values["new_undistilled_turn"] = self.turn_to_distil
        values["new_undistilled_time"] = values["update_time"] if self.turn_to_distil else None
        written = await statement.first(self.tx, **values)
        if written is None:
            raise WriteConflict(f"the session {root.id} changed under this call", "STALE_REVISION")
        if self.announcements:
            pending = insert(announcements).values(check_time=func.now() + ANNOUNCEMENT_RETRY_DELAY)
            await self.tx.execute(pending, [self.key | {"seq": seq} for seq in self.announcements])
        return written


def first_rows(root: pb.Session, records: Iterable[Record]) -> Rows:
    """Advance a root that is not stored yet over records that it starts with."""
    return [
        _next_row(root, each, "" if kind_of(each) in KINDS_FOUND_BY_KEY else f"copy/{root.head_seq + 1}")
        for each in records
    ]


def _next_row(root: pb.Session, record: Record, key: str) -> dict[str, Any]:
    advance(root, record)
    if not record.HasField("time"):
        record.time.GetCurrentTime()
    record.provenance.trust = record.provenance.trust or TRUST_CLASS_UNKNOWN
    return {"seq": record.seq, "key": key or key_of(record), "body": record.SerializeToString()}


def columns_of(rows: Rows) -> dict[str, list[Any]]:
    return {f"records_{name}": [row[name] for row in rows] for name in _RECORD_COLUMNS}
