"""Searching an agent's collections: the tool `knowledge_search`, and the passages that come unasked."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from retinue.api.memory.v1.knowledge_pb2 import PassageHit, SearchKnowledgeRequest
from retinue.core.errors import NotFound, RetinueError
from retinue.core.journal import results
from retinue.core.text import RECALL_QUERY_CHARACTERS, head_and_tail
from retinue.runtime.isolation.pool import TooCostly, run_limited
from retinue.worker.context.blocks import Block
from retinue.worker.context.request import ContextRequest
from retinue.worker.journal.cache import OpenTurn
from retinue.worker.knowledge import passages
from retinue.worker.tools import permissions
from retinue.worker.tools.activities import filter_result
from retinue.worker.tools.handlers import HandlerResult, ValidCall
from retinue.worker.tools.own_tools import KNOWLEDGE_SEARCH

SEARCH_SECONDS = 20
DEFAULT_LIMIT, UNASKED_LIMIT = 5, 10
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Found:
    hits: Sequence[PassageHit] = ()
    remarks: Sequence[str] = ()
    """What the model should know of a search that was incomplete."""
    failed: bool = False


async def knowledge_search(valid: ValidCall) -> HandlerResult:
    limit = int(valid.arguments.get("limit", DEFAULT_LIMIT))
    found = await _search(valid.turn, valid.arguments["query"], limit, SEARCH_SECONDS)
    if found.failed:
        return HandlerResult(results.failure("knowledge_unavailable", " ".join(found.remarks)))
    remarks = found.remarks if found.hits else [*found.remarks, "Nothing was found."]
    return HandlerResult(results.success(passages.render(found.hits, remarks)), has_outside_text=True)


async def unasked_passages(context: ContextRequest) -> list[Block]:
    """They stand for a call of the tool, so its permission rules and its filters apply."""
    turn, agent = context.turn, context.turn.snapshot.agent
    if not (context.is_first and agent.passage_tokens and agent.collections.names):
        return []
    query = head_and_tail(context.facts.message, RECALL_QUERY_CHARACTERS).strip()
    if not query or not await _may_search(turn, query):
        return []
    found = await _search(turn, query, UNASKED_LIMIT, context.settings.memory.recall_seconds)
    # The other half is for the turn's other new blocks.
    budget = min(agent.passage_tokens, context.room(context.existing) // 2)
    hits = passages.fitting(found.hits, budget, found.remarks)
    if not (hits or found.remarks):
        return []
    shown = results.success(passages.render(hits, found.remarks))
    shown = await filter_result(turn, KNOWLEDGE_SEARCH.name, shown)
    return (
        []
        if shown.is_error
        else [Block(passages.BLOCK, shown.output.value, found=passages.reasons_for(hits))]
    )


async def _may_search(turn: OpenTurn, query: str) -> bool:
    call = (turn.snapshot, KNOWLEDGE_SEARCH, {"query": query})
    try:
        decision = await run_limited(
            turn.ref.tenant, permissions.decide, *call, False, is_quick=permissions.is_quick_to_decide(*call)
        )
    except TooCostly:
        return False
    return decision == permissions.Run()


async def _search(turn: OpenTurn, query: str, limit: int, seconds: float) -> _Found:
    names = turn.snapshot.agent.collections.names
    request = SearchKnowledgeRequest(collections=names, query=query, limit=limit)
    try:
        async with asyncio.timeout(seconds):
            found = await turn.peers.knowledge(turn.ref.tenant).SearchKnowledge(request)
    except NotFound:
        return _Found(remarks=[_missing(turn, names)], failed=True)
    except (TimeoutError, RetinueError) as error:
        why = str(error) or f"it took more than {seconds:g} s"
        log.warning("the collections of turn %s of %s: %s", turn.ref.turn, turn.ref.session, why)
        return _Found(remarks=["The documents could not be searched just now."], failed=True)
    remarks = [_missing(turn, found.missing_collections)] if found.missing_collections else []
    if found.degraded:
        remarks.append("The search is degraded just now, so a passage may be missing.")
    return _Found(found.hits, remarks)


def _missing(turn: OpenTurn, names: Sequence[str]) -> str:
    log.warning(
        "the agent %s lists collections that do not exist: %s", turn.snapshot.agent.name, ", ".join(names)
    )
    return f"These collections do not exist: {', '.join(names)}."
