"""Builds a turn's snapshot from the installation's settings, the agent and the caller's options."""

from collections.abc import Iterable, Sequence

from retinue.api.common.v1.tools_pb2 import PermissionMode, ToolSpec
from retinue.api.execution.v1.execution_pb2 import ListToolsResponse
from retinue.api.sessions.v1.agents_pb2 import Agent, GraphNode, Limits, OverflowPolicy, RuleEffect
from retinue.api.sessions.v1.sessions_pb2 import SESSION_TYPE_PRIVATE, TurnOptions
from retinue.api.sessions.v1.turns_pb2 import CostLimits, DescribeTurnResponse, TurnSnapshot
from retinue.core.definitions import instructions
from retinue.core.definitions.team_tools import WORKER_TOOLS, remote_agent_of
from retinue.runtime.settings import Settings
from retinue.worker.graphs import graph_runs
from retinue.worker.teams import inheritance, team_tools
from retinue.worker.tools import own_tools, permissions
from retinue.worker.turn.signatures import Ending, TurnConfig

_ZERO_MEANS_NONE = {
    "wall_seconds",
    "model_calls",
    "input_tokens",
    "repeated_failures",
    "repeated_calls",
    "request_seconds",
    "turn_cost",
    "session_cost",
}


def needs_execution(turn: DescribeTurnResponse, settings: Settings) -> bool:
    """Whether the turn may get a tool of execution's, or one that the workspace's permission mode governs."""
    agent, options, errand = turn.agent, turn.options, turn.session.errand
    is_visit = errand.node and turn.HasField("parent")
    node = graph_runs.node_of(turn.parent.agent, errand.node) if is_visit else GraphNode()
    if agent.HasField("graph"):
        return bool(node.tool) and node.tool not in WORKER_TOOLS
    limits = _limits_for(turn, node, settings)
    if limits.HasField("tool_calls") and limits.tool_calls == 0:
        return False
    if not agent.HasField("tools") or any(tool.spec.has_side_effects for tool in options.client_tools):
        return True
    if any(each.remote for each in agent.subagents):
        return True
    elsewhere = {tool.spec.name for tool in options.client_tools if not tool.run_by_user} | WORKER_TOOLS
    elsewhere |= {tool.name for tool in team_tools.tools_of(agent, turn.team)}
    return not elsewhere.issuperset(agent.tools.names)


def snapshot_of(
    turn: DescribeTurnResponse,
    offered: ListToolsResponse,
    settings: Settings,
    default_model: str,
    *,
    recalls: bool = False,
) -> TurnSnapshot:
    options = turn.options
    snapshot = TurnSnapshot(
        agent=turn.agent,
        workspace=turn.session.workspace,
        private=turn.session.type == SESSION_TYPE_PRIVATE,
        interactive=options.interactive,
        pre_approved=options.pre_approved,
        time_zone=turn.session.time_zone or turn.tenant_time_zone or "UTC",
        labels=turn.session.labels,
        user=turn.session.user,
        sender=turn.sender,
        definitions_time=turn.definitions_time,
        session_filters=turn.session.filters,
        scratch=turn.session.scratch if turn.session.HasField("scratch") else None,
    )
    agent, is_child = snapshot.agent, turn.HasField("parent")
    node = inheritance.inherit(snapshot, turn.parent, turn.session.errand) if is_child else GraphNode()
    # The caller chose a model for the agent that it spoke to. A child keeps its own.
    models = (agent.model, options.model) if is_child else (options.model, agent.model)
    agent.model = next(filter(None, models), default_model)
    agent.output_schema = options.output_schema or agent.output_schema
    agent.permission_mode = offered.permission_mode or agent.permission_mode
    if turn.parent.without_execution:
        # The parent never asked for the workspace's mode, which would have replaced its own.
        for ceiling in snapshot.ceilings:
            ceiling.permission_mode = offered.permission_mode or ceiling.permission_mode
    agent.limits.CopyFrom(_limits_for(turn, node, settings))
    if agent.limits.turn_cost or agent.limits.session_cost:
        snapshot.cost_limits.CopyFrom(_cost_limits(turn, agent.limits))
    if agent.template_instructions:
        agent.instructions = instructions.fill(agent.instructions, snapshot.user, snapshot.labels)
    if options.instructions:
        agent.instructions = f"{agent.instructions}\n\n{options.instructions}".lstrip()
    agent.unattended |= options.unattended
    if agent.HasField("graph"):
        snapshot.ceilings.append(inheritance.ceiling_of(agent))
    team = team_tools.tools_of(agent, turn.team)
    is_unattended = permissions.is_unattended(snapshot)
    snapshot.interactive &= not is_unattended
    _apply_defaults(agent, settings, snapshot.interactive, team)
    # Only `subagents` gives an agent a remote one.
    built_in = [tool for tool in offered.tools if not remote_agent_of(tool.name)]
    if not is_unattended:
        built_in.append(own_tools.NODE_QUESTION if node.question else own_tools.ASK_USER)
    built_in += [own_tools.UPDATE_TODOS, own_tools.FOLLOW_UP]
    if recalls:
        built_in.append(own_tools.MEMORY_SEARCH)
    team += team_tools.remote_tools_of(agent, offered.tools)
    _offer_tools(snapshot, built_in, team, options, settings)
    names = {tool.name for tool in snapshot.tools}
    snapshot.source_rules.extend(rule for rule in offered.source_rules if rule.tool in names)
    return snapshot


def config_of(snapshot: TurnSnapshot, ending: Ending | None = None) -> TurnConfig:
    agent, limits = snapshot.agent, snapshot.agent.limits
    return TurnConfig(
        len(models_of(snapshot)),
        limits.wall_seconds,
        limits.retry_seconds,
        ending,
        agent.name,
        planned=agent.HasField("graph"),
        children_at_once=agent.max_parallel_subagents,
    )


def step_to_open(snapshot: TurnSnapshot, step: int) -> int:
    """The step for a write to open ahead. It is 0 under a cost limit, which only `BeginStep` checks."""
    return 0 if snapshot.HasField("cost_limits") or snapshot.HasField("scratch") else step


def tightest(layers: Iterable[Limits]) -> Limits:
    limits = Limits()
    for layer in layers:
        for field, value in layer.ListFields():
            if value or field.name not in _ZERO_MEANS_NONE:
                earlier = getattr(limits, field.name) if limits.HasField(field.name) else value  # type: ignore[arg-type]
                setattr(limits, field.name, min(earlier, value))
    return limits


def models_of(snapshot: TurnSnapshot) -> list[str]:
    return list(dict.fromkeys([snapshot.agent.model, *snapshot.agent.fallback_models]))


def _limits_for(turn: DescribeTurnResponse, node: GraphNode, settings: Settings) -> Limits:
    given = settings.limits.model_dump(exclude={"client_tool_seconds"})
    installation = Limits(**given, input_tokens=settings.context.max_input_tokens)
    return tightest(
        [installation, turn.agent.limits, turn.options.limits, turn.parent.agent.limits, node.limits]
    )


def _cost_limits(turn: DescribeTurnResponse, limits: Limits) -> CostLimits:
    """A child's session lasts for one task, so its own limit on a session is one on its turn."""
    own, session = [limits.turn_cost], limits.session_cost
    if turn.HasField("parent"):
        own, session = [*own, session], turn.parent.cost_limits.session
    found = CostLimits(turns=turn.parent.cost_limits.turns, session=session)
    if any(own):
        found.turns[turn.session.id] = min(filter(None, own))
    return found


def _offer_tools(
    snapshot: TurnSnapshot,
    built_in: Sequence[ToolSpec],
    team: Sequence[ToolSpec],
    options: TurnOptions,
    settings: Settings,
) -> None:
    agent = snapshot.agent
    if graph_runs.is_visit(snapshot, graph_runs.VISIT.name):
        snapshot.tools.append(graph_runs.VISIT)
        return
    named = agent.tools.names if agent.HasField("tools") else ["*", snapshot.node.tool]
    chosen = [
        tool
        for tool in built_in
        if permissions.is_among(tool, named) or ("*" in named and not tool.only_if_named)
    ]
    if agent.collections.names:
        chosen.append(own_tools.KNOWLEDGE_SEARCH)
    tools = {tool.name: tool for tool in (*chosen, *team)}
    for tool in sorted(options.client_tools, key=lambda each: each.spec.name):
        # The agent's own tools may be checks, so a user cannot stand in for one, even while it is missing.
        if tool.run_by_user and tool.spec.name in (*tools, *named, snapshot.node.tool, own_tools.EXPAND.name):
            continue
        tools[tool.spec.name] = tool.spec
        snapshot.client_tool_seconds[tool.spec.name] = (
            tool.timeout_seconds or settings.limits.client_tool_seconds
        )
    if tools and not (agent.limits.HasField("tool_calls") and agent.limits.tool_calls == 0):
        # Any tool's result may be cut, so whoever has a tool can read results back.
        tools.setdefault(own_tools.EXPAND.name, own_tools.EXPAND)
        snapshot.tools.extend(tools.values())
    # Drop aliases of missing tools, and those that hide another tool. Dropping one can expose the next.
    while invalid := [
        name
        for name, alias in agent.aliases.items()
        if name not in tools or not alias or (alias in tools and alias not in agent.aliases)
    ]:
        for name in invalid:
            del agent.aliases[name]


def _apply_defaults(agent: Agent, settings: Settings, interactive: bool, team: Sequence[ToolSpec]) -> None:
    agent.max_parallel_subagents = agent.max_parallel_subagents or settings.max_parallel_subagents
    if not agent.HasField("contact_tools"):
        agent.contact_tools.names.extend(
            tool.name for tool in (own_tools.ASK_USER, own_tools.UPDATE_TODOS, own_tools.EXPAND, *team)
        )
        # The list also bounds what its subagents may do for a contact.
        if agent.collections.names or agent.subagents:
            agent.contact_tools.names.append(own_tools.KNOWLEDGE_SEARCH.name)
    if not agent.fallback_models:
        agent.fallback_models.extend(settings.fallback_models)
    if settings.max_output_tokens and not agent.model_settings.HasField("max_output_tokens"):
        agent.model_settings.max_output_tokens = settings.max_output_tokens
    mode = settings.permissions.mode.upper().replace("-", "_")
    agent.permission_mode = agent.permission_mode or PermissionMode.Value(f"PERMISSION_MODE_{mode}")
    for rule in settings.permissions.rules:
        effect = RuleEffect.Value(f"RULE_EFFECT_{rule.effect.upper()}")
        agent.permission_rules.add(effect=effect, **rule.model_dump(exclude={"effect"}))
    context = agent.context
    context.policy = context.policy or settings.context.policy
    context.hooks[:] = list(dict.fromkeys([*settings.context.hooks, *context.hooks]))
    last_resort = settings.context.overflow_policy or ("request_approval" if interactive else "auto_compress")
    context.overflow_policy = context.overflow_policy or OverflowPolicy.Value(
        f"OVERFLOW_POLICY_{last_resort.upper()}"
    )
