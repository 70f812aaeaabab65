"""Taking the rows whose time has come. Taking one postpones it, so replicas share the work."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, ColumnElement, Row, func, select, tuple_, update

from retinue.runtime.database import Database


async def take(
    database: Database,
    time: Column[Any],
    due: ColumnElement[bool],
    until: ColumnElement[Any],
    limit: int | None,
    columns: Sequence[Any] = (),
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Set `time` to `until` in the earliest rows that are `due`, and return them with a column `now`."""
    table = time.table
    keys = select(*table.primary_key).where(due).order_by(time).limit(limit)
    taken = tuple_(*table.primary_key).in_(keys.with_for_update(skip_locked=True).correlate(None))
    change = update(table).where(taken).values({time: until})
    async with database.connection() as connection:
        return (
            await connection.execute(change.returning(*columns or table.c, func.now().label("now")))
        ).all()
