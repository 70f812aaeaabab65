"""Giving every entry a vector of the current model."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from pgvector import HalfVector
from sqlalchemy import ColumnElement, exists, select, text

from retinue.core.errors import Unavailable
from retinue.memory.encoders.embedders import Embedder
from retinue.memory.store.shelves import among
from retinue.memory.store.tables import entries, items, vectors
from retinue.runtime.database import Database

BATCH = 64
_STORE = text("""
    UPDATE memory.vectors SET model = :model, vector = CAST(made.vector AS halfvec)
    FROM unnest(CAST(:ids AS bigint[]), CAST(:vectors AS text[])) AS made (entry, vector)
    WHERE vectors.entry = made.entry
""")


class Vectors:
    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database, self._embedder, self.model = database, embedder, embedder.model
        self._filling: Counter[str] = Counter()
        model = vectors.c.model
        # Ranges, since an index cannot serve "is not".
        self.missing = model == ""
        self.outdated = ((model > "") & (model < embedder.model)) | (model > embedder.model)

    def is_filling(self, tenant: str) -> bool:
        return tenant in self._filling

    async def fill(self, tenant: str, ids: Sequence[int], seconds: float = 120) -> list[str]:
        """Embed new entries, or say why not. `catch_up` takes what is left."""
        self._filling[tenant] += 1
        try:
            async with asyncio.timeout(seconds):
                for start in range(0, len(ids), BATCH):
                    await self._embed(among(vectors.c.entry, ids[start : start + BATCH]) & self.missing)
        except TimeoutError:
            return ["embedding goes on in the background"]
        except Unavailable as error:
            return [error.message]
        finally:
            self._filling -= Counter([tenant])
        return []

    async def catch_up(self) -> None:
        while await self._embed(self.missing & vectors.c.tenant.not_in(list(self._filling))):
            pass

    async def replace_outdated(self) -> int:
        """One batch. Each old vector stays until its successor takes its place."""
        return await self._embed(self.outdated)

    async def any_outdated(self) -> bool:
        async with self._database.connection() as connection:
            return bool(await connection.scalar(select(exists().where(self.outdated))))

    async def _embed(self, which: ColumnElement[bool]) -> int:
        query = select(entries.c.id, entries.c.speaker, entries.c.text, items.c.subject)
        query = query.select_from(vectors.join(entries).outerjoin(items)).where(which).limit(BATCH)
        async with self._database.connection() as connection:
            rows = (await connection.execute(query)).all()
        if rows:
            texts = [": ".join(filter(None, (row.speaker, row.subject, row.text))) for row in rows]
            made = [HalfVector(vector).to_text() for vector in await self._embedder.passages(texts)]
            async with self._database.connection() as connection:
                await connection.execute(
                    _STORE, dict(model=self._embedder.model, ids=[row.id for row in rows], vectors=made)
                )
        return len(rows)
