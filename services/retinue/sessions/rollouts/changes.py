"""Changing who answers for an agent: a rollout, a promotion or a rollback."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import delete, select, true, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.agents_pb2 import Agent
from retinue.api.sessions.v1.definitions_pb2 import DefinitionChange
from retinue.core.definitions.team_tools import names_used_by
from retinue.core.errors import FailedPrecondition
from retinue.sessions.agents import revisions, routing
from retinue.sessions.agents import store as agent_store
from retinue.sessions.agents.catalog import split_reference
from retinue.sessions.agents.routing import INSTALLATION
from retinue.sessions.rollouts import pins
from retinue.sessions.rollouts import store as rollout_store
from retinue.sessions.tables import agent_drafts, agents, rollouts


@dataclass
class Change:
    """One request, in a transaction that holds the owner's lock."""

    tx: AsyncConnection
    owner: str
    actor: str
    request_id: str
    name: str
    pin: int | None
    live: Mapping[str, Agent]
    """Every definition that is live for the owner."""
    candidate: int
    inherited: list[DefinitionChange] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    async def begin(cls, tx: AsyncConnection, owner: str, actor: str, request: Any) -> "Change":
        await agent_store.lock(tx, owner)
        name, pin = split_reference(request.agent)
        live = await agent_store.list_latest(tx, owner)
        if live.get(name, Agent()).installation_wide and owner != INSTALLATION:
            message = f"{name} is installation-wide; an operator can change it as that"
            raise FailedPrecondition(message, "AGENT_NOT_OWN")
        await agent_store.get(tx, owner, request.agent)
        last = await routing.latest_change(tx, owner, name)
        return cls(tx, owner, actor, request.request_id, name, pin, live, last.candidate if last else 0)

    async def is_repeated(self) -> bool:
        query = select(rollouts.c.ordinal).filter_by(**self._key, request_id=self.request_id).limit(1)
        return bool(self.request_id and await self.tx.scalar(query))

    async def roll_out(self, percent: float) -> None:
        agent = await self._get(self.pin)
        if self._live_revision is None:
            message = f"{self.name} has no live revision for the other users; promote one first"
            raise FailedPrecondition(message, "NO_LIVE_REVISION")
        if agent.revision == self._live_revision:
            raise FailedPrecondition(f"{self.name}@{agent.revision} is live already", "ALREADY_LIVE")
        self._require_current_parent(agent)
        await self._log(routing.ROLLOUT, self._live_revision, candidate=agent.revision, percent=percent)

    async def promote(self) -> None:
        if not (self.pin or self.candidate):
            message = f"no revision of {self.name} is being rolled out; name one, as in {self.name}@2"
            raise FailedPrecondition(message, "NO_ROLLOUT")
        agent = await self._get(self.pin or self.candidate)
        if agent.revision == self._live_revision:
            await self._end_rollout(routing.PROMOTE)
        else:
            self._require_current_parent(agent)
            await self._make_live(agent, routing.PROMOTE)

    async def roll_back(self) -> None:
        taken_back = self.candidate
        if self.pin == self._live_revision or (self.candidate and not self.pin):
            await self._end_rollout(routing.ROLLBACK)
        else:
            agent = await self._get(self.pin or await self._previous())
            draft = select(agent_drafts.c.name).filter_by(
                **self._key, revision=agent.revision, was_live=False
            )
            if self.pin and await self.tx.scalar(draft):
                message = f"{self.name}@{self.pin} has never been live; promote it instead"
                raise FailedPrecondition(message, "NEVER_LIVE")
            # Going back is urgent, so a parent's later change is no reason to refuse it.
            if not self._has_current_parent(agent):
                self.warnings.append(f"{self.name}@{agent.revision} lacks later changes to {agent.extends}")
            await self._make_live(agent, routing.ROLLBACK)
            taken_back = self._live_revision or 0
        if pinned := (await pins.count_sessions(self.tx, self.owner, self.name)).get(taken_back):
            self.warnings.append(f"open sessions that stay pinned to {self.name}@{taken_back}: {pinned:,}")

    @property
    def _key(self) -> dict[str, str]:
        return dict(tenant=self.owner, name=self.name)

    @property
    def _live_revision(self) -> int | None:
        return self.live[self.name].revision if self.name in self.live else None

    async def _get(self, revision: int | None) -> Agent:
        """A revision that could answer for the name."""
        reference = f"{self.name}@{revision}"
        agent = await agent_store.get_stored(self.tx, self.owner, reference)
        if agent.HasField("graph") != self.live.get(self.name, agent).HasField("graph"):
            message = f"one of {reference} and the live {self.name} is a graph, and a name keeps its kind"
            raise FailedPrecondition(message, "REVISION_OUTDATED")
        for missing in sorted((names_used_by(agent) | {agent.extends}) - {"", self.name, *self.live}):
            message = f"{reference} uses {missing}, which has no live revision; apply or promote that first"
            raise FailedPrecondition(message, "REVISION_OUTDATED")
        return agent

    def _has_current_parent(self, agent: Agent) -> bool:
        return not agent.extends or revisions.inherits_from(agent, self.live[agent.extends])

    def _require_current_parent(self, agent: Agent) -> None:
        """Otherwise a change to the parent, such as a new rule, would be dropped without a word."""
        if not self._has_current_parent(agent):
            problem = f"{self.name}@{agent.revision} inherits from another {agent.extends} than the live one"
            message = f"{problem}; promote that one first, or apply the draft again"
            raise FailedPrecondition(message, "REVISION_OUTDATED")

    async def _previous(self) -> int:
        previous = await rollout_store.previous_revision(self.tx, self.owner, self.name, self._live_revision)
        if previous is None:
            message = f"{self.name} has no rollout to end, and no earlier revision to go back to"
            raise FailedPrecondition(message, "NOTHING_TO_ROLL_BACK")
        return previous

    async def _end_rollout(self, action: str) -> None:
        if self.candidate:
            await self._log(action, self.live[self.name].revision)

    async def _make_live(self, agent: Agent, action: str) -> None:
        revised = await agent_store.revise_descendants(
            self.tx, self.owner, {**self.live, self.name: agent}, {self.name}
        )
        if revised.warnings and action == routing.PROMOTE:
            message = f"{self.name}@{agent.revision} would break a descendant: {revised.warnings[0]}"
            raise FailedPrecondition(message, "REVISION_OUTDATED")
        await self._make_highest(agent)
        await self._log(action, agent.revision)
        self.warnings += revised.warnings
        self.warnings += await agent_store.add_live(self.tx, self.owner, self.actor, revised.new, self.live)
        changed = {self.name, *(each.name for each in revised.new)}
        self.warnings += await agent_store.revise_tenants(self.tx, self.owner, changed)
        self.inherited += [
            DefinitionChange(definition=revisions.summary_of(each), outcome="inherited")
            for each in revised.new
        ]

    async def _make_highest(self, agent: Agent) -> None:
        """Make the revision the highest in `agents`, so that an earlier release runs it too."""
        above = delete(agents).filter_by(**self._key).where(agents.c.revision > agent.revision)
        moved = above.returning(agents).cte()
        kept = insert(agent_drafts).from_select([*moved.c.keys(), "was_live"], select(moved, true()))
        kept = kept.on_conflict_do_update(
            agent_drafts.primary_key, set_=dict(body=kept.excluded.body, was_live=True)
        )
        await self.tx.execute(kept.add_cte(moved))
        draft = update(agent_drafts).filter_by(**self._key, revision=agent.revision).values(was_live=True)
        if body := await self.tx.scalar(draft.returning(agent_drafts.c.body)):
            row = insert(agents).values(**self._key, revision=agent.revision, body=body)
            await self.tx.execute(row.on_conflict_do_nothing())

    async def _log(self, action: str, live: int, **split: float) -> None:
        change = dict(name=self.name, action=action, live=live, previous=self._live_revision)
        await routing.log_changes(
            self.tx, self.owner, self.actor, [change | split | dict(request_id=self.request_id)]
        )
