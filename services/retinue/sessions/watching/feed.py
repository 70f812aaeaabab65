"""Tells a session's watchers, on every replica, of new records, deltas and commands' output."""

import contextlib
from collections.abc import Iterable, Iterator

from sqlalchemy import Text, func, literal, select
from sqlalchemy.dialects.postgresql import ARRAY

from retinue.api.sessions.v1.journal_pb2 import Delta
from retinue.runtime.background import Background
from retinue.runtime.database.connections import Database
from retinue.sessions.journal.appending import Journal
from retinue.sessions.tables import roots
from retinue.sessions.watching.relay import Key, Piece, Relay
from retinue.sessions.watching.watchers import WatchedSession, Watcher

POLL_SECONDS = 1
MAX_CACHED_RECORDS = 32


class Feed:
    def __init__(self, database: Database, background: Background) -> None:
        self._database = database
        self._watched: dict[Key, WatchedSession] = {}
        self._relay = Relay(database, background, self._deliver)
        background.repeat(self._poll, POLL_SECONDS)
        background.repeat(self._ask_for_lost_text, POLL_SECONDS)

    @contextlib.contextmanager
    def watch(self, tenant: str, session: str, *, tool_output: bool = False) -> Iterator[Watcher]:
        key = (tenant, session)
        if key not in self._watched:
            self._watched[key] = WatchedSession()
            self._relay.watch(key)
        watched = self._watched[key]
        watcher = watched.add_watcher(tool_output=tool_output)
        try:
            yield watcher
        finally:
            watched.watchers.discard(watcher)
            if not watched.watchers:
                del self._watched[key]
                self._relay.unwatch(key)

    def committed(self, journal: Journal) -> None:
        if not journal.new_rows:
            return
        key, bodies = (journal.tenant, journal.root.id), {row["seq"]: row["body"] for row in journal.new_rows}
        for watcher in self._watched[key].watchers if key in self._watched else ():
            if len(watcher.cached_records) + len(bodies) <= MAX_CACHED_RECORDS:
                watcher.cached_records.update(bodies)
        self._deliver(key, Delta(after_seq=max(bodies)))
        self._relay.send_head(key, max(bodies))

    def publish_deltas(self, tenant: str, session: str, deltas: Iterable[Piece]) -> list[int]:
        """Returns the ids of the watches that the deltas go to."""
        key = (tenant, session)
        for delta in deltas:
            self._deliver(key, delta)
            self._relay.send(key, delta)
        return self._relay.watch_ids(key)

    def _deliver(self, key: Key, piece: Piece) -> None:
        if watched := self._watched.get(key):
            watched.deliver(piece)

    async def _ask_for_lost_text(self) -> None:
        for key, watched in self._watched.items():
            if watched.check_for_lost_text():
                self._relay.watch(key)

    async def _poll(self) -> None:
        """Notifications can be lost, so the heads are also polled. One query serves all watchers."""
        watched = {key: list(each.watchers) for key, each in self._watched.items()}
        if not watched:
            return
        tenants, sessions = (literal(list(each), ARRAY(Text)) for each in zip(*watched, strict=True))
        keys = func.unnest(tenants, sessions).table_valued("tenant", "id").render_derived()
        query = select(roots.c.tenant, roots.c.id, roots.c.head_seq)
        query = query.join(keys, (roots.c.tenant == keys.c.tenant) & (roots.c.id == keys.c.id))
        async with self._database.connection() as connection:
            heads = {(row.tenant, row.id): row.head_seq for row in await connection.execute(query)}
        for key, watchers in watched.items():
            for watcher in watchers:
                if key not in heads or heads[key] > watcher.head_seq:
                    watcher.purged, watcher.head_seq = key not in heads, heads.get(key, watcher.head_seq)
                    watcher.changed.set()
