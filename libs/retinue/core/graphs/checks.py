"""Validating a graph. Each flaw's path is relative to the graph."""

import json
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from retinue.api.sessions.v1.agents_pb2 import Agent, Graph, GraphNode
from retinue.api.sessions.v1.graphs_pb2 import NODE_CONVERSATION_INHERIT, GraphEdge
from retinue.core.definitions.flaws import FieldPath, Flaw, quoted, unknown
from retinue.core.errors import InvalidArgument
from retinue.core.graphs import templates, topology
from retinue.core.graphs.outputs import Output, matches, matches_value
from retinue.core.text import one_line
from retinue.core.validation import json_values

_FIELDS_OF = {
    "agent": {
        "prompt",
        "conversation",
        "model",
        "model_settings",
        "limits",
        "output_schema",
        "decision_mode",
    },
    "tool": {"arguments"},
    "question": {"choices"},
    "done": {"result"},
}
_LINK_FIELDS = {"name", "start", "source", "targets"}
"""With a flaw in one of these, the paths through the graph are not known."""
_TYPES: dict[type, set[str]] = {
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    str: {"string"},
    dict: {"object"},
}


def graph_flaws(graph: Graph, agents: Mapping[str, Agent], has_wall_time: bool) -> Iterator[Flaw]:
    """Every flaw but those that only follow from another, so that one mistake hides no other."""
    own = list(_check_nodes_and_edges(graph, agents))
    yield from own
    is_linked = not any(_LINK_FIELDS.intersection(flaw.path) for flaw in own)
    of_paths = list(_check_topology(graph, has_wall_time)) if is_linked else []
    yield from of_paths
    knows_order = is_linked and not any(flaw.path[0] == "nodes" and len(flaw.path) > 1 for flaw in of_paths)
    yield from _check_data_flow(graph, agents, {flaw.path for flaw in own}, knows_order)


def unknown_tools(graph: Graph, tools: Sequence[str]) -> Iterator[Flaw]:
    for position, node in enumerate(graph.nodes):
        if node.tool and node.tool not in tools:
            yield Flaw(("nodes", position, "tool"), unknown("tool", node.tool, tools))


def schema_flaws(schema: str, path: FieldPath) -> Iterator[Flaw]:
    if not schema:
        return
    # Imported only here, since it adds 10 MB to a child process.
    from retinue.core.validation.schema_checks import check_schema

    try:
        check_schema(schema, "this")
    except InvalidArgument as error:
        yield Flaw(path, error.message)


def _check_nodes_and_edges(graph: Graph, agents: Mapping[str, Agent]) -> Iterator[Flaw]:
    nodes: dict[str, GraphNode] = {}
    for position, node in enumerate(graph.nodes):
        if node.name in nodes:
            yield Flaw(("nodes", position, "name"), f"another node is called {quoted(node.name)}")
        nodes[node.name] = node
        yield from _check_node(node, ("nodes", position), agents)
    if graph.start and graph.start not in nodes:
        yield Flaw(("start",), unknown("node", graph.start, nodes))
    for position, edge in enumerate(graph.edges):
        at = ("edges", position)
        if edge.source not in nodes:
            yield Flaw((*at, "source"), unknown("node", edge.source, nodes))
        elif nodes[edge.source].done:
            yield Flaw((*at, "source"), f"the run ends at {quoted(edge.source)}, so no edge may leave it")
        for index, target in enumerate(edge.targets):
            if target not in nodes:
                yield Flaw((*at, "targets", index), unknown("node", target, nodes))
        if edge.HasField("fits"):
            yield from schema_flaws(edge.fits or "null", (*at, "fits"))
        if edge.HasField("when"):
            yield from _json_flaws(edge.when, (*at, "when"), object)


def _check_node(node: GraphNode, at: FieldPath, agents: Mapping[str, Agent]) -> Iterator[Flaw]:
    kind = node.WhichOneof("kind")
    for field, _ in node.ListFields():
        for owner, fields in _FIELDS_OF.items():
            if field.name in fields and owner != kind:
                yield Flaw((*at, field.name), f"this is for a node with `{owner}`, and not with `{kind}`")
    if node.agent and node.agent not in agents:
        yield Flaw((*at, "agent"), unknown("agent", node.agent, agents))
    elif node.agent and agents[node.agent].HasField("graph"):
        yield Flaw((*at, "agent"), f"{node.agent} is a graph, and a node runs an agent")
    yield from schema_flaws(node.output_schema, (*at, "output_schema"))
    if node.arguments:
        yield from _json_flaws(node.arguments, (*at, "arguments"), dict)


def _json_flaws(text: str, at: FieldPath, kind: type) -> Iterator[Flaw]:
    try:
        if not isinstance(json_values.parse(text, "this"), kind):
            yield Flaw(at, "write this as a mapping of names to values")
    except InvalidArgument as error:
        yield Flaw(at, error.message)


def _check_topology(graph: Graph, has_wall_time: bool) -> Iterator[Flaw]:
    after, start = topology.successors(graph), topology.start_of(graph)
    reachable = topology.reachable_from([start], after)
    ending = topology.reachable_from(
        (node.name for node in graph.nodes if node.done), topology.reverse(after)
    )
    if not ending:
        yield Flaw(("nodes",), "no node ends the run; add one with `done: true`")
    for position, node in enumerate(graph.nodes):
        if node.name not in reachable:
            yield Flaw(("nodes", position), f"{quoted(node.name)} is unreachable from {quoted(start)}")
        elif ending and node.name not in ending:
            yield Flaw(("nodes", position), f"no way leads from {quoted(node.name)} to a `done` node")
    if graph.max_node_visits or has_wall_time:
        return
    descendants = {name: topology.reachable_from(others, after) for name, others in after.items()}
    for position, edge in reversed(list(enumerate(graph.edges))):
        if any(edge.source in descendants[target] for target in edge.targets):
            yield Flaw(
                ("edges", position), "this edge closes a cycle; set max_node_visits or limits.wall_seconds"
            )
            return


def _check_data_flow(
    graph: Graph, agents: Mapping[str, Agent], flawed: Set[FieldPath], knows_order: bool
) -> Iterator[Flaw]:
    """Skips the `flawed` fields. Unless it `knows_order`, it assumes that any node may have run."""
    nodes, schemas = {node.name: node for node in graph.nodes}, _output_schemas(graph, agents, flawed)
    before = topology.reverse(topology.successors(graph)) if knows_order else None
    for position, node in enumerate(graph.nodes):
        earlier = topology.reachable_from(before[node.name], before) if before else set(nodes)
        if node.conversation == NODE_CONVERSATION_INHERIT and not any(nodes[each].agent for each in earlier):
            yield Flaw(("nodes", position, "conversation"), "no agent node runs before this one")
        for field, template, is_command in _templates_of(node, ("nodes", position, "arguments") in flawed):
            for message in _check_template(template, is_command, nodes, earlier, schemas):
                yield Flaw(("nodes", position, field), message)
    for position, edge in enumerate(graph.edges):
        at = ("edges", position, edge.WhichOneof("condition") or "")
        if edge.source in nodes and at not in flawed:
            for message in _check_condition(edge, nodes[edge.source], schemas.get(edge.source)):
                yield Flaw(at, message)


def _output_schemas(graph: Graph, agents: Mapping[str, Agent], flawed: Set[FieldPath]) -> dict[str, Any]:
    """By node. Where a flaw leaves the schema unknown, it is the one that allows everything."""
    schemas: dict[str, Any] = {}
    for position, node in enumerate(graph.nodes):
        if flawed & {("nodes", position, "agent"), ("nodes", position, "output_schema")}:
            schemas[node.name] = {}
        elif node.agent and (schema := node.output_schema or agents[node.agent].output_schema):
            schemas[node.name] = json_values.parse(schema, "the schema")
    return schemas


def _templates_of(node: GraphNode, skips_arguments: bool) -> Iterator[tuple[str, str, bool]]:
    for field in ("prompt", "question", "result"):
        yield field, getattr(node, field), False
    if skips_arguments:
        return
    for name, value in templates.arguments_of(node).items():
        for template in templates.templates_in(value):
            yield "arguments", template, templates.is_command(node.tool, name)


def _check_template(
    template: str,
    is_command: bool,
    nodes: Mapping[str, GraphNode],
    earlier: set[str],
    schemas: Mapping[str, Any],
) -> Iterator[str]:
    try:
        references = dict.fromkeys(templates.parse(template))
    except InvalidArgument as error:
        yield error.message
        return
    if is_command and not templates.can_quote(template):
        yield (
            "a reference in a command is quoted for you; put it outside quotes, and ahead of any comment, "
            "substitution or here-document"
        )
    for each in references:
        if isinstance(each, str) or not each.is_node:
            continue
        if each.name not in nodes:
            yield unknown("reference", each.name, [*nodes, templates.INPUT, templates.PREVIOUS])
        elif each.name not in earlier:
            yield f"no way leads here from {quoted(each.name)}, so its output is never there"
        elif each.fields and nodes[each.name].agent and each.name not in schemas:
            yield f"{quoted(each.name)} needs an output_schema for its answer to have fields"
        else:
            yield from _unknown_fields(each.fields, schemas.get(each.name))


def _check_condition(edge: GraphEdge, source: GraphNode, schema: Any) -> Iterator[str]:
    if (edge.when or edge.fits) and source.agent and schema is None:
        yield f"{quoted(source.name)} needs an output_schema for its answer to choose an edge"
    elif edge.when and source.choices:
        wanted = json_values.parse(edge.when, "when")
        for each in wanted if isinstance(wanted, list) else [wanted]:
            if not any(matches(each, Output(choice)) for choice in source.choices):
                yield unknown("choice", each if isinstance(each, str) else json.dumps(each), source.choices)
    elif edge.when:
        yield from _why_never_matches(json_values.parse(edge.when, "when"), schema)


def _why_never_matches(wanted: Any, schema: Any) -> Iterator[str]:
    """Why a `when` condition can never match, judging by the schema's `type`, `enum` and `properties`."""
    if not isinstance(schema, dict) or wanted is None:
        return
    shown, kind = one_line(json.dumps(wanted, ensure_ascii=False), 100), schema.get("type")
    if isinstance(wanted, list):
        for each in wanted:
            yield from _why_never_matches(each, schema)
    elif isinstance(kind, str) and kind not in _TYPES[type(wanted)]:
        yield f"{shown} never matches: the output_schema has the type {kind} there"
    elif "enum" in schema and not any(matches_value(wanted, each) for each in schema["enum"]):
        yield f"{shown} never matches: the output_schema allows {one_line(json.dumps(schema['enum']))}"
    elif isinstance(wanted, dict):
        for field, each in wanted.items():
            yield from _unknown_fields([field], schema)
            yield from _why_never_matches(each, schema.get("properties", {}).get(field))


def _unknown_fields(fields: Sequence[str], schema: Any) -> Iterator[str]:
    for field in fields:
        if not isinstance(schema, dict) or not schema.get("properties") or _allows_other_fields(schema):
            return
        if field not in schema["properties"]:
            yield unknown("output field", field, schema["properties"])
            return
        schema = schema["properties"][field]


def _allows_other_fields(schema: Mapping[str, Any]) -> bool:
    """Whether the schema explicitly allows fields besides its `properties`."""
    more = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if")
    return any(schema.get(each) for each in more)
