"""Memory within a turn: the blocks that it begins with, and the `memory_search` tool."""

import asyncio
import logging
import time
from collections import Counter
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from retinue.api.common.v1.parts_pb2 import ToolResult
from retinue.api.execution.v1.workspaces_pb2 import GetWorkspaceRequest
from retinue.api.memory.v1.memory_pb2 import SearchMemoryRequest
from retinue.api.memory.v1.recall_pb2 import Audience, RecallRequest, RecallResponse, SearchForTurnRequest
from retinue.api.sessions.v1.journal_pb2 import MemoryRecalled, Record
from retinue.clients.peers import Peers
from retinue.core import results
from retinue.core.errors import NotFound, RetinueError
from retinue.core.ids import own_workspace
from retinue.core.text import head_and_tail
from retinue.worker.activities.efficiency.context import narrow
from retinue.worker.activities.journals import OpenTurn
from retinue.worker.activities.occasion import Occasion
from retinue.worker.domain.context.blocks import Block
from retinue.worker.domain.memory import blocks
from retinue.worker.domain.memory.audience import audience_of, may_read, project_of

QUERY_CHARACTERS = 800
SEARCH_SECONDS = 20
log = logging.getLogger(__name__)


async def memory(occasion: Occasion) -> list[Block]:
    turn, settings, started = occasion.turn, occasion.settings.memory, time.monotonic()
    audience = _audience(turn)
    wanted = settings.enabled and (settings.recall or settings.profile or settings.conflicts)
    if occasion.standing or not wanted or not may_read(audience):
        return []
    try:
        async with asyncio.timeout(settings.recall_seconds):
            audience.project = await _project(turn)
            message = head_and_tail(occasion.facts.message, QUERY_CHARACTERS)
            told = await turn.peers.recall(turn.ref.tenant).Recall(
                RecallRequest(audience=audience, message=message)
            )
    except (TimeoutError, RetinueError) as error:
        told = RecallResponse(degraded=[_why(error, settings.recall_seconds)])
    listed = await narrow(occasion, told)
    briefed = blocks.briefed(told, occasion.room() - blocks.tokens_of(listed), occasion.facts.started.tzinfo)
    event = MemoryRecalled(
        hits=Counter(source for hit in briefed.hits for source in hit.found_by),
        budget_tokens=briefed.budget,
        tokens=blocks.tokens_of(briefed.blocks),
        milliseconds=round(1000 * (time.monotonic() - started)),
        degraded=told.degraded,
    )
    level = logging.WARNING if told.degraded else logging.DEBUG
    log.log(
        level, "recall for turn %s of %s: %s", turn.ref.turn, turn.ref.session, " ".join(str(event).split())
    )
    if briefed.blocks or told.degraded:
        await turn.append(occasion.facts.step, [Record(memory_recalled=event)])
    return briefed.blocks + listed


async def search(turn: OpenTurn, arguments: dict[str, Any]) -> ToolResult:
    audience, zone = _audience(turn), ZoneInfo(turn.snapshot.time_zone)
    request = SearchMemoryRequest(query=arguments["query"], limit=int(arguments.get("limit", 0)))
    try:
        if "as_of" in arguments:
            as_of = datetime.fromisoformat(arguments["as_of"])
            request.as_of.FromDatetime(as_of.replace(tzinfo=as_of.tzinfo or zone))
    except (ValueError, OverflowError):
        return results.failure("invalid_arguments", "as_of must be a date or time such as 2026-03-01T09:00.")
    try:
        async with asyncio.timeout(SEARCH_SECONDS):
            audience.project = await _project(turn)
            asked = SearchForTurnRequest(audience=audience, search=request)
            found = (await turn.peers.recall(turn.ref.tenant).SearchForTurn(asked)).found
    except (TimeoutError, RetinueError) as error:
        return results.failure(
            "memory_unavailable", f"Memory was not searched: {_why(error, SEARCH_SECONDS)}."
        )
    return results.success(blocks.search_result(found.hits, found.degraded, zone))


async def project(peers: Peers, tenant: str, session: str, workspace: str) -> str:
    """Empty for a session's own workspace, which no later session works on."""
    if workspace == own_workspace(session):
        return ""
    try:
        found = await peers.workspaces(tenant).GetWorkspace(GetWorkspaceRequest(workspace=workspace))
    except NotFound:
        return ""
    return project_of(found.workspace)


async def _project(turn: OpenTurn) -> str:
    top = turn.snapshot.errand.top_session or turn.ref.session
    return await project(turn.peers, turn.ref.tenant, top, turn.snapshot.workspace)


def _audience(turn: OpenTurn) -> Audience:
    audience = audience_of(turn.ref, turn.transcript, turn.snapshot.labels, private=turn.snapshot.private)
    audience.delegated = turn.snapshot.HasField("errand")
    return audience


def _why(error: Exception, seconds: float) -> str:
    return f"memory: {error}" if isinstance(error, RetinueError) else f"memory took more than {seconds:g} s"
