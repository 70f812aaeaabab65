"""The rows of evaluations and of their cases. While `check_time` is set, a row is its own outbox entry."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import evaluations_pb2 as pb
from retinue.core.errors import NotFound
from retinue.core.scratch import SKIPPED
from retinue.runtime.database.due_rows import Due
from retinue.runtime.database.paging import page
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.tables import evaluation_cases, evaluations

CHECK_DELAY = timedelta(seconds=10)
UNFINISHED = Due(evaluations.c.check_time, evaluations.c.check_time <= func.now(), func.now() + CHECK_DELAY)


async def find(connection: AsyncConnection, tenant: str, name: str, *, lock: bool = False) -> AnyRow | None:
    query = select(evaluations).filter_by(tenant=tenant, id=name)
    return (await connection.execute(query.with_for_update() if lock else query)).first()


async def get(connection: AsyncConnection, tenant: str, name: str) -> AnyRow:
    if (row := await find(connection, tenant, name)) is None:
        raise NotFound(f"there is no backtest or test run {name}", "EVALUATION_NOT_FOUND")
    return row


async def create(tx: AsyncConnection, row: dict[str, Any], cases: Sequence[dict[str, Any]]) -> None:
    """Does nothing if another try of the same request has stored it."""
    new = insert(evaluations).values(**row, state=pb.EVALUATION_STATE_RUNNING, size=len(cases))
    new = new.values(check_time=func.now() + CHECK_DELAY).on_conflict_do_nothing()
    if await tx.scalar(new.returning(evaluations.c.id)) and cases:
        key = dict(tenant=row["tenant"], evaluation=row["id"])
        await tx.execute(insert(evaluation_cases), [key | each for each in cases])


async def stop(tx: AsyncConnection, tenant: str, name: str, state: pb.EvaluationState.ValueType) -> None:
    """Only the first reason to stop counts."""
    running = update(evaluations).filter_by(tenant=tenant, id=name, state=pb.EVALUATION_STATE_RUNNING)
    await tx.execute(running.values(state=state))


async def finish(tx: AsyncConnection, tenant: str, name: str) -> None:
    row = await find(tx, tenant, name, lock=True)
    if row and row.state == pb.EVALUATION_STATE_RUNNING:
        failed = pb.CaseResult(problem="the worker failed on this case; its log says why")
        left = update(evaluation_cases).filter_by(tenant=tenant, evaluation=name, verdict="")
        await tx.execute(left.values(verdict=SKIPPED, result=failed.SerializeToString(), test=None))
        await stop(tx, tenant, name, pb.EVALUATION_STATE_COMPLETED)
    ended = update(evaluations).filter_by(tenant=tenant, id=name, end_time=None)
    await tx.execute(ended.values(check_time=None, end_time=func.now()))


def case_key(tenant: str, key: pb.CaseKey) -> dict[str, Any]:
    return dict(tenant=tenant, evaluation=key.evaluation, ordinal=key.index)


async def find_case(connection: AsyncConnection, tenant: str, key: pb.CaseKey) -> AnyRow | None:
    return (await connection.execute(select(evaluation_cases).filter_by(**case_key(tenant, key)))).first()


async def change_case(tx: AsyncConnection, tenant: str, key: pb.CaseKey, **values: object) -> None:
    await tx.execute(update(evaluation_cases).filter_by(**case_key(tenant, key)).values(values))


async def add_cost(tx: AsyncConnection, tenant: str, name: str, cost: float) -> None:
    await tx.execute(
        update(evaluations).filter_by(tenant=tenant, id=name).values(cost=evaluations.c.cost + cost)
    )


async def describe(connection: AsyncConnection, tenant: str, rows: Sequence[AnyRow]) -> list[pb.Evaluation]:
    case = evaluation_cases.c
    query = select(case.evaluation, case.verdict, func.count()).group_by(case.evaluation, case.verdict)
    query = query.where(case.tenant == tenant, case.evaluation.in_([row.id for row in rows]))
    counts = defaultdict[str, dict[str, int]](dict)
    for name, verdict, count in await connection.execute(query):
        counts[name][verdict] = count
    return [
        pb.Evaluation(
            **{name: getattr(row, name) for name in ("id", "kind", "cost", "create_time", "end_time")},
            # Its last cases may still be ending.
            state=row.state if row.end_time else pb.EVALUATION_STATE_RUNNING,
            request=pb.StartEvaluationRequest.FromString(row.request),
            cases=sum(counts[row.id].values()),
            verdicts={verdict: count for verdict, count in counts[row.id].items() if verdict},
        )
        for row in rows
    ]


async def list_evaluations(
    connection: AsyncConnection, tenant: str, request: pb.ListEvaluationsRequest
) -> pb.ListEvaluationsResponse:
    only = {name: getattr(request, name) for name in ("agent", "kind") if getattr(request, name)}
    query, size = select(evaluations).filter_by(tenant=tenant, **only), func.length(evaluations.c.request)
    rows, token = await page(
        connection, query, evaluations.c.ordinal, request, newest_first=True, row_bytes=size
    )
    return pb.ListEvaluationsResponse(
        evaluations=await describe(connection, tenant, rows), next_page_token=token
    )


async def list_results(
    connection: AsyncConnection, tenant: str, request: pb.ListCaseResultsRequest
) -> pb.ListCaseResultsResponse:
    case = evaluation_cases.c
    query = select(evaluation_cases).filter_by(tenant=tenant, evaluation=request.id).where(case.verdict != "")
    rows, token = await page(
        connection, query, case.ordinal, request, newest_first=False, row_bytes=func.length(case.result)
    )
    return pb.ListCaseResultsResponse(results=map(result_of, rows), next_page_token=token)


def result_of(row: AnyRow) -> pb.CaseResult:
    result = pb.CaseResult.FromString(row.result or b"")
    result.index, result.verdict, result.name = row.ordinal, row.verdict, row.name
    if row.session:
        result.recorded.MergeFrom(pb.RecordedTurn(session=row.session, turn=row.turn, user=row.user))
    return result
