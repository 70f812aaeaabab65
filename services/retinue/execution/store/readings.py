"""How much of each file a session has read."""

import hashlib
import os

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from retinue.execution.domain.readings import Reading
from retinue.execution.store.tables import readings
from retinue.runtime.background import until_available
from retinue.runtime.database import Database


class SessionReadings:
    """Waits out a database outage, since a tool in mid-call has no one to retry it."""

    def __init__(self, database: Database, tenant: str, session: str) -> None:
        self._database, self._tenant, self._session = database, tenant, session

    async def get(self, path: str) -> Reading | None:
        async def load() -> Reading | None:
            async with self._database.connection() as connection:
                row = (await connection.execute(select(readings).filter_by(**self._key(path)))).first()
            return Reading(row.digest, tuple((first, last) for first, last in row.lines)) if row else None

        return await until_available(load)

    async def put(self, path: str, reading: Reading) -> None:
        key, value = self._key(path), {"digest": reading.digest, "lines": reading.lines}
        row = (
            insert(readings)
            .values(**key, **value)
            .on_conflict_do_update(index_elements=list(key), set_=value)
        )

        async def save() -> None:
            async with self._database.connection() as connection:
                await connection.execute(row)

        await until_available(save)

    def _key(self, path: str) -> dict[str, str | bytes]:
        digest = hashlib.sha256(os.fsencode(path)).digest()
        return {"tenant": self._tenant, "session": self._session, "path_digest": digest}
