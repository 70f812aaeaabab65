"""`retinue graphs`."""

from typing import Annotated

import typer

from retinue.cli.commands import agents
from retinue.cli.terminal import AsJson, write
from retinue.core.errors import InvalidArgument

app = typer.Typer(name="graphs", help="Define graphs of agents in YAML.", no_args_is_help=True)
app.command()(agents.apply)


@app.command("list")
def list_graphs(as_json: AsJson = False) -> None:
    """List the graphs, with their latest revisions."""
    agents.print_definitions(graphs=True, as_json=as_json)


@app.command()
def show(
    name: agents.Name,
    as_yaml: Annotated[bool, typer.Option("--yaml", help="Print its definition instead.")] = False,
) -> None:
    """Draw a graph as Mermaid."""
    from retinue.core.graphs.mermaid import draw

    found = agents.fetch(name)
    if not found.HasField("graph"):
        raise InvalidArgument(f"{found.name} is an agent; use `retinue agents show`", "NOT_A_GRAPH")
    if as_yaml:
        agents.print_yaml(found)
    else:
        write(draw(found.graph))
