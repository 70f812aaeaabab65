"""Drawing a graph, and the progress of a run, as a Mermaid flowchart."""

import json
import re
from collections.abc import Mapping
from typing import Any

from retinue.api.sessions.v1.agents_pb2 import Graph, GraphNode
from retinue.api.sessions.v1.graphs_pb2 import GraphEdge
from retinue.core.graphs.topology import start_of
from retinue.core.journal.child_runs import ChildRun
from retinue.core.text import one_line
from retinue.core.validation import json_values

_SHAPES = {"agent": '["{}"]', "tool": '[["{}"]]', "question": '{{{{"{}"}}}}', "done": '(["{}"])'}
_COLOURS = {
    "running": "#bfdbfe",
    "waiting": "#fde68a",
    "finished": "#bbf7d0",
    "failed": "#fecaca",
    "cancelled": "#d4d4d8",
    "done": "#4ade80",
}
# Escape all but letters, digits, spaces, and `-` or `_` inside a word. Also escape the space in `direction
# TB`, which Mermaid obeys even in quotes.
_SPECIAL = re.compile(r"[^\w -]|(?<![^\W_])[_-]|[_-](?![^\W_])|(?<=direction) ")


def draw(graph: Graph, progress: Mapping[str, ChildRun] | None = None, done_node: str = "") -> str:
    """`progress` has the latest visit to each node that has been reached, and `done_node` ended the run."""
    progress = progress or {}
    ids = {node.name: f"n{position}" for position, node in enumerate(graph.nodes)}
    lines = [
        *(ids[node.name] + _box(node, progress.get(node.name)) for node in graph.nodes),
        f'start((" ")) --> {ids[start_of(graph)]}',
        *(
            f"{ids[edge.source]} {_arrow(edge)} {' & '.join(ids[target] for target in edge.targets)}"
            for edge in graph.edges
        ),
    ]
    states = {name: visit.state for name, visit in progress.items()} | {done_node: "done"}
    for state, colour in _COLOURS.items():
        if members := [ids[name] for name, each in states.items() if each == state and name in ids]:
            lines += [f"classDef {state} fill:{colour},color:#000", f"class {','.join(members)} {state}"]
    return "flowchart TD\n" + "".join(f"  {line}\n" for line in lines)


def _box(node: GraphNode, visit: ChildRun | None) -> str:
    rows = [node.name, node.agent or node.tool]
    if visit:
        rows.append(visit.state + (f" on visit {visit.child.visit}" if visit.child.visit > 1 else ""))
    return _SHAPES[node.WhichOneof("kind") or ""].format("<br>".join(_escaped(row) for row in rows if row))


def _arrow(edge: GraphEdge) -> str:
    if edge.on_failure:
        return '-.->|"on failure"|'
    label = _words(json_values.parse(edge.when, "when")) if edge.when else edge.WhichOneof("condition")
    return f'-->|"{_escaped(one_line(label, 60) or " ")}"|' if label else "-->"


def _words(wanted: Any) -> str:
    if isinstance(wanted, dict):
        return " and ".join(f"{field} is {_words(each)}" for field, each in wanted.items())
    if isinstance(wanted, list):
        return " or ".join(map(_words, wanted))
    return wanted if isinstance(wanted, str) else json.dumps(wanted)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", text)
