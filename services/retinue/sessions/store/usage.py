"""What each tenant has used, by day, session and model. It is counted with the records that it comes from."""

from collections.abc import Mapping
from datetime import UTC, date, datetime

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.common.v1.parts_pb2 import Usage
from retinue.api.sessions.v1 import tenants_pb2 as pb
from retinue.core.errors import InvalidArgument
from retinue.runtime.statements import given, insert_columns
from retinue.sessions.domain.quotas import Spent
from retinue.sessions.store.tables import OWN, TOKENS, turns, usage

MAX_ROWS = 10_000
_COUNTS = ("turns", *TOKENS)
_rows = insert_columns(usage, OWN | given("day"), "model", *_COUNTS)
ADD = _rows.on_conflict_do_update(
    index_elements=usage.primary_key, set_={name: usage.c[name] + _rows.excluded[name] for name in _COUNTS}
)


def to_add(accepted: int, by_model: Mapping[str, Usage]) -> dict[str, object]:
    """The values for ADD. Accepted messages are counted under no model."""
    used = {"": Usage(), **by_model} if accepted else by_model
    lists = {f"usage_{name}": [getattr(each, name) for each in used.values()] for name in TOKENS}
    return dict(
        day=_today(),
        usage_model=list(used),
        usage_turns=[0 if model else accepted for model in used],
        **lists,
    )


async def spent_today(tx: AsyncConnection, tenant: str) -> Spent:
    running = select(func.count()).select_from(turns).filter_by(tenant=tenant).scalar_subquery()
    sums = (
        func.coalesce(func.sum(each), 0)
        for each in (usage.c.turns, usage.c.input_tokens + usage.c.output_tokens)
    )
    query = select(*sums, running).where(usage.c.tenant == tenant, usage.c.day == _today())
    return Spent(*map(int, (await tx.execute(query)).one()))


async def report(
    connection: AsyncConnection, tenant: str, request: pb.GetUsageRequest
) -> pb.GetUsageResponse:
    last = _day(request.last_day) or _today()
    keys = [usage.c[name] for name in request.group_by]
    query = select(*keys, *(func.sum(usage.c[name]).label(name) for name in ("turns", *TOKENS)))
    query = query.where(usage.c.tenant == tenant, usage.c.day.between(_day(request.first_day) or last, last))
    rows = await connection.execute(
        query.group_by(*keys).having(func.count() > 0).order_by(*keys).limit(MAX_ROWS + 1)
    )
    response = pb.GetUsageResponse()
    for row in rows.mappings():
        if len(response.rows) == MAX_ROWS:
            raise InvalidArgument(
                f"the report has over {MAX_ROWS:,} rows; ask for fewer days or groups", "REPORT_TOO_LARGE"
            )
        tokens = Usage(**{name: int(row[name]) for name in TOKENS})
        response.rows.add(
            turns=int(row["turns"]), usage=tokens, **{name: str(row[name]) for name in request.group_by}
        )
    return response


def _today() -> date:
    return datetime.now(UTC).date()


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise InvalidArgument(f"{text!r} is not a day such as 2026-03-01", "INVALID_DAY") from None
