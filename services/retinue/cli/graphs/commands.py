"""`retinue graphs`."""

import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.agents import commands as agents
from retinue.cli.api import agents_pb2, sessions_pb2, workspaces_pb2
from retinue.cli.connecting import call, connect
from retinue.cli.sessions import ask
from retinue.cli.terminal import AsJson, print_stderr, text_option, write
from retinue.core.errors import InvalidArgument, NotFound
from retinue.core.text import well_formed

if TYPE_CHECKING:
    from retinue.core.journal.child_runs import ChildRuns

app = typer.Typer(name="graphs", help="Define, draw, edit and run graphs of agents.", no_args_is_help=True)
app.command()(agents.apply)
app.command()(agents.delete)
Workspace = Annotated[
    Path | None,
    typer.Option(
        exists=True, file_okay=False, resolve_path=True, help="The folder to work in. Default: a new one."
    ),
]


@app.command("list")
def list_graphs(as_json: AsJson = False) -> None:
    """List the graphs, with their live revisions."""
    agents.print_definitions(graphs=True, as_json=as_json)


@app.command()
def show(
    name: agents.Name,
    session: Annotated[
        str, text_option("Colour the nodes by their state in this session's latest run.")
    ] = "",
    as_yaml: Annotated[bool, typer.Option("--yaml", help="Print its definition instead.")] = False,
) -> None:
    """Draw a graph as Mermaid."""
    from retinue.core.graphs.mermaid import draw
    from retinue.core.journal.child_runs import ChildRuns

    reference, progress = _run_in(session, name) if session else (name, ChildRuns())
    found = _graph(reference)
    if as_yaml:
        agents.print_yaml(found)
    else:
        write(draw(found.graph, progress.by_node(), progress.done_node))


@app.command()
def run(
    name: agents.Name,
    text: Annotated[str, typer.Argument(help="The graph's input; - reads it from standard input.")],
    session: Annotated[str, typer.Option(help="A name for the run's session. Default: a new one.")] = "",
    workspace: Workspace = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve this run's tool calls.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a graph, and print its result. Exits with 0 only if it reaches a `done` node."""
    found = _graph(name)
    session = session or f"{found.name}-{secrets.token_hex(4)}"
    print_stderr(f"To draw its progress: retinue graphs show {found.name} --session {session}")
    # Pinned, so that the run can still be drawn once the graph has changed.
    pinned = f"{found.name}@{found.revision}" if found.revision else found.name
    ask.ask(text, session=session, workspace=workspace, agent=pinned, yes=yes, as_json=as_json)


@app.command()
def edit(
    name: agents.Name,
    workspace: Workspace = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="Serve the page on this port of 127.0.0.1 until Ctrl-C; 0 picks one."
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address. It signs in whoever has it.")
    ] = False,
) -> None:
    """Edit and run a graph in the web console. An unused name starts a new graph."""
    from urllib.parse import urlencode

    from retinue.cli.console.launch import open_console, serve_console

    # Report a bad name or token in the terminal, before a browser opens.
    graph, _, revision = name.partition("@")
    try:
        _graph(name)
    except NotFound:
        if revision:
            raise
    choices = {"revision": revision, "workspace": _workspace_for(workspace) if workspace else ""}
    query = urlencode({key: value for key, value in choices.items() if value})
    view = f"graphs/{graph}?{query}".rstrip("?")
    if port is None and not os.environ.get("RETINUE_ADDRESS"):
        open_console(view, opens_browser=not no_browser)
    else:
        serve_console(view, port or 0, opens_browser=not no_browser)


def _workspace_for(folder: Path) -> str:
    request = workspaces_pb2.CreateWorkspaceRequest(path=well_formed(str(folder)))
    return str(call("workspaces", request).workspace.id)


def _graph(name: str) -> "agents_pb2.Agent":
    found = agents.fetch(name)
    if not found.HasField("graph"):
        raise InvalidArgument(
            f"{found.name} is an agent; see `retinue agents` and `retinue ask`", "NOT_A_GRAPH"
        )
    return found


def _run_in(session: str, name: str) -> "tuple[str, ChildRuns]":
    """The graph revision that the session runs, and the progress of its latest run."""
    from retinue.core.journal.child_runs import ChildRuns

    with connect() as client:
        found = client.sessions.GetSession(sessions_pb2.GetSessionRequest(session=session)).session
        if found.agent.partition("@")[0] != name.partition("@")[0]:
            raise InvalidArgument(f"the session {session} runs {found.agent}, and not {name}")
        return found.agent, ChildRuns(client.records(found.id))
