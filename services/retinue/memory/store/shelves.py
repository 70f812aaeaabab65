"""Putting entries on shelves and taking them off, with the postings and statistics that go with them."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, any_, func, literal, select, text
from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.memory.domain import dates
from retinue.memory.domain.gates import Holds
from retinue.memory.domain.terms import key_of, speaker_terms, terms_of
from retinue.memory.store.tables import entries, shelves
from retinue.runtime.database import Database

_COUNTED = """
    chosen AS (SELECT id, tenant, shelf, terms, cardinality(terms) AS length
               FROM memory.entries WHERE id = ANY(CAST(:ids AS bigint[]))),
    counted AS (SELECT shelf, term, id, count(*) AS count, length, tenant
                FROM chosen, unnest(terms) AS term GROUP BY shelf, term, id, length, tenant),
    totals AS (SELECT shelf, count(*) AS entries, sum(length) AS length FROM chosen GROUP BY shelf)
"""
_INDEX = text(f"""
    WITH {_COUNTED},
    posted AS (INSERT INTO memory.postings (shelf, term, entry, count, length, tenant)
               SELECT * FROM counted ORDER BY shelf, term, id),
    tallied AS (INSERT INTO memory.frequencies AS f (shelf, term, entries, tenant)
                SELECT shelf, term, count(*), tenant FROM counted GROUP BY shelf, term, tenant
                ON CONFLICT (shelf, term) DO UPDATE SET entries = f.entries + excluded.entries),
    awaited AS (INSERT INTO memory.vectors (entry, tenant, shelf, model)
                SELECT id, tenant, shelf, '' FROM chosen)
    UPDATE memory.shelves s SET entries = s.entries + t.entries, length = s.length + t.length
    FROM totals t WHERE s.id = t.shelf
""")
_REMOVE = text(f"""
    WITH {_COUNTED},
    unposted AS (DELETE FROM memory.postings p USING counted c
                 WHERE (p.shelf, p.term, p.entry) = (c.shelf, c.term, c.id)),
    lost AS (SELECT shelf, term, count(*) AS entries FROM counted GROUP BY shelf, term),
    rarer AS (UPDATE memory.frequencies f SET entries = f.entries - l.entries FROM lost l
              WHERE (f.shelf, f.term) = (l.shelf, l.term) AND f.entries > l.entries),
    extinct AS (DELETE FROM memory.frequencies f USING lost l
                WHERE (f.shelf, f.term, f.entries) = (l.shelf, l.term, l.entries)),
    thinner AS (UPDATE memory.shelves s SET entries = s.entries - t.entries, length = s.length - t.length
                FROM totals t WHERE s.id = t.shelf AND s.entries > t.entries),
    emptied AS (DELETE FROM memory.shelves s USING totals t WHERE (s.id, s.entries) = (t.shelf, t.entries))
    DELETE FROM memory.entries WHERE id = ANY(CAST(:ids AS bigint[]))
""")
_BATCH = 1000


@asynccontextmanager
async def writing(database: Database, tenant: str) -> AsyncIterator[AsyncConnection]:
    """A tenant's writes take turns, so nothing can be added to what is being forgotten."""
    async with database.transaction() as tx:
        await tx.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(f"memory {tenant}", 0))))
        yield tx


def among(column: ColumnElement[int], ids: Iterable[int]) -> ColumnElement[bool]:
    return column == any_(literal(list(ids), ARRAY(BigInteger)))


def searchable(body: str, speaker: str = "", subject: str = "") -> dict[str, Any]:
    """The columns of an entry that follow from its text."""
    terms = [*terms_of(f"{subject} {body}"), *speaker_terms(speaker)]
    return dict(text=body, speaker=speaker, says_when=dates.says_when(body), terms=list(map(key_of, terms)))


async def shelf_of(tx: AsyncConnection, tenant: str, scope: str, holds: Holds) -> int:
    place = dict(tenant=tenant, scope=scope, holds=holds.value)
    found = await tx.scalar(select(shelves.c.id).filter_by(**place))
    made = insert(shelves).values(**place, entries=0, length=0).returning(shelves.c.id)
    return int(found or (await tx.execute(made)).scalar_one())


async def put(tx: AsyncConnection, rows: Sequence[dict[str, Any]]) -> list[int]:
    ids = list(await tx.scalars(insert(entries).returning(entries.c.id), rows))
    await tx.execute(_INDEX, {"ids": ids})
    return ids


async def remove(tx: AsyncConnection, ids: Sequence[int]) -> None:
    for start in range(0, len(ids), _BATCH):
        await tx.execute(_REMOVE, {"ids": list(ids[start : start + _BATCH])})
