"""Creating, listing, reading and opening sessions."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager

from sqlalchemy import Text, bindparam, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.core.errors import AlreadyExists, FailedPrecondition, NotFound
from retinue.core.labels import is_shared
from retinue.runtime.database.connections import Database
from retinue.runtime.database.paging import PAGE_BYTES, page
from retinue.runtime.database.statements import Statement
from retinue.runtime.settings import Settings
from retinue.sessions.journal import inputs, listing
from retinue.sessions.journal.appending import INSERT_RECORDS, Journal, Rows, columns_of
from retinue.sessions.journal.keys import TURN_BOUNDARY_KINDS
from retinue.sessions.journal.root_rows import (
    FIND,
    FIXED_COLUMNS,
    LOCK,
    MUTABLE_COLUMNS,
    find_row,
    find_users_row,
    get_root,
    root_of,
    session_not_found,
)
from retinue.sessions.journal.workspaces import require_not_expired
from retinue.sessions.tables import (
    AGENT_NAME,
    SESSION_KEY,
    is_scratch,
    records,
    roots,
    tombstones,
)

PAGE_RECORDS = 1000
_ROOT_BYTES = func.coalesce(func.length(roots.c.details), 0) + func.octet_length(roots.c.labels.cast(Text))
_length = func.length(records.c.body)
_range = (
    select(
        records.c.seq,
        records.c.body,
        (func.sum(_length).over(order_by=records.c.seq) - _length).label("before"),
    )
    .filter_by(**SESSION_KEY)
    .where(records.c.seq.between(bindparam("first"), bindparam("last")))
    .subquery()
)
_PAGE = Statement(select(_range.c.body).where(_range.c.before < PAGE_BYTES).order_by(_range.c.seq))


class Journals:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.settings = database, settings
        self.after_commit: list[Callable[[Journal], None]] = []

    async def get(self, tenant: str, name: str) -> pb.Session:
        async with self.database.connection() as connection:
            return await get_root(connection, FIND, tenant, name)

    async def lock_root(self, tx: AsyncConnection, tenant: str, name: str) -> pb.Session:
        return await get_root(tx, LOCK, tenant, name)

    async def list(
        self, tenant: str, request: pb.ListSessionsRequest, agents: Sequence[str] = ()
    ) -> pb.ListSessionsResponse:
        """With `agents`, a session that has no parent is listed only if it is of one of them."""
        parent = request.parent and (await self.get(tenant, request.parent)).id
        query = select(roots).filter_by(tenant=tenant, parent=parent)
        if not parent:
            query = query.where(~is_scratch(roots.c.id))
        if request.user:
            query = query.filter_by(user=request.user)
        if agents and not parent:
            query = query.where(literal_column(AGENT_NAME).in_(agents))
        if request.status:
            query = query.filter_by(status=request.status)
        if request.agent:
            query = query.where(literal_column(AGENT_NAME) == request.agent)
        if request.labels:
            query = query.where(roots.c.labels.contains(dict(request.labels)))
        if request.query:
            query = query.where(listing.mentions(request.query))
        async with self.database.connection() as connection:
            rows, token = await page(
                connection, query, roots.c.ordinal, request, newest_first=True, row_bytes=_ROOT_BYTES
            )
            openings = await listing.openings(connection, tenant, rows) if request.with_openings else {}
        return pb.ListSessionsResponse(sessions=map(root_of, rows), next_page_token=token, openings=openings)

    async def read(self, tenant: str, session: str, after: int, through: int) -> Sequence[Record]:
        """As much of the range as fits in one page."""
        if after >= through:
            return []
        span = dict(first=after + 1, last=min(through, after + PAGE_RECORDS))
        async with self.database.connection() as connection:
            rows = await _PAGE.all(connection, tenant=tenant, session=session, **span)
        found = [Record.FromString(row.body) for row in rows]
        if not found:
            raise session_not_found(session)
        return found

    async def turn_range(self, tenant: str, root: pb.Session, turn: int) -> tuple[int, int]:
        """The sequence numbers of a turn's first and last records. A running turn ends at the head."""
        query = select(records.c.seq).filter_by(tenant=tenant, session=root.id).order_by(records.c.seq)
        query = query.where(records.c.key.in_([f"{turn}/{kind}" for kind in TURN_BOUNDARY_KINDS]))
        async with self.database.connection() as connection:
            found = list(await connection.scalars(query))
        if turn > root.last_turn:
            raise NotFound(f"the session {root.name or root.id} has no turn {turn}", "TURN_NOT_FOUND")
        return found[0] if found else root.head_seq, found[1] if len(found) > 1 else root.head_seq

    async def scan(self, tenant: str, session: str, after: int, through: int) -> AsyncIterator[Record]:
        while after < through:
            for record in await self.read(tenant, session, after, through):
                after = record.seq
                yield record

    async def find_created(self, tenant: str, session: str, request_digest: bytes) -> pb.Session | None:
        """The session that an earlier try of the same request created, if any."""
        async with self.database.connection() as connection:
            row = await find_row(connection, FIND, tenant, session)
        if row:
            inputs.require_same_request(row.request_digest, request_digest)
        return root_of(row) if row else None

    async def create(
        self, tenant: str, root: pb.Session, request_digest: bytes, batches: Iterable[Rows]
    ) -> pb.Session:
        """Store a root and its records, or nothing. Each batch comes from `first_rows`."""
        async with self.database.transaction() as tx:
            journal = Journal(tx, tenant, root, self.settings)
            row = {name: getattr(root, name) for name in (*FIXED_COLUMNS, *MUTABLE_COLUMNS)}
            row |= dict(tenant=tenant, labels=dict(root.labels), request_digest=request_digest)
            row |= dict(name=None if root.user else root.name or None, scoped_name=root.name or None)
            details = pb.Session(errand=root.errand if root.parent else None, filters=root.filters)
            if root.HasField("scratch"):
                details.scratch.CopyFrom(root.scratch)
            row |= dict(shared=is_shared(root.labels), details=details.SerializeToString() or None)
            if root.parent:
                # A purge of the parent then either makes this fail, or comes later and finds the child.
                await journal.lock_parent()
            await require_not_expired(tx, tenant, root)
            created = (await tx.execute(insert(roots).on_conflict_do_nothing().returning(roots), row)).first()
            if created and await tx.scalar(select(tombstones.c.session).filter_by(**journal.key)):
                raise FailedPrecondition("the session that this request_id made was purged", "SESSION_PURGED")
            for rows in batches if created else ():
                await INSERT_RECORDS.run(tx, **journal.key, **columns_of(rows))
        session = root_of(created) if created else await self.find_created(tenant, root.id, request_digest)
        if session is None:
            raise _name_taken(root.name)
        return session

    async def require_free_name(self, tenant: str, root: pb.Session) -> None:
        if not root.name:
            return
        async with self.database.connection() as connection:
            if root.user:
                taken = await find_users_row(connection, tenant, root.user, root.name)
            else:
                taken = await find_row(connection, FIND, tenant, root.name)
        if taken:
            raise _name_taken(root.name)

    @asynccontextmanager
    async def open(self, tenant: str, name: str) -> AsyncIterator[Journal]:
        """Lock a session for one transaction, and save its changes at the end."""
        async with self.database.transaction() as tx:
            journal = Journal(tx, tenant, await get_root(tx, LOCK, tenant, name), self.settings)
            yield journal
            await journal.save()
        self.committed(journal)

    def committed(self, journal: Journal) -> None:
        for each in journal.with_locked_ancestors():
            for listener in self.after_commit:
                listener(each)


def _name_taken(name: str) -> AlreadyExists:
    return AlreadyExists(f"a session is already named {name}; choose another name", "SESSION_NAME_TAKEN")
