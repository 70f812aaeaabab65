"""`retinue agents`, and what `retinue graphs` shares with it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from retinue.cli.agents import comparing, rollouts
from retinue.cli.api import agents_pb2
from retinue.cli.api import definitions_pb2 as pb
from retinue.cli.connecting import call, connect
from retinue.cli.terminal import (
    AsJson,
    Yes,
    confirm,
    print_json,
    print_stderr,
    print_table,
    text_argument,
    write,
)
from retinue.core.errors import InvalidArgument, RetinueError

app = typer.Typer(
    name="agents", help="Define agents in YAML, and roll their revisions out.", no_args_is_help=True
)
Name = Annotated[str, text_argument("Its name. NAME@3 selects revision 3.", "NAME")]


@app.command()
def apply(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="YAML files, or folders of them; - reads stdin.")
    ],
    installation_wide: Annotated[
        bool, typer.Option("--installation-wide", help="Apply for every tenant. Needs an operator's token.")
    ] = False,
    draft: Annotated[
        bool,
        typer.Option("--draft", help="Store revisions that only NAME@N reaches, and leave the live ones."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Validate the files without storing them.")
    ] = False,
) -> None:
    """Store the agents and graphs in the files, atomically. Each change creates a new revision."""
    from retinue.core.definitions.documents import format_problem
    from retinue.documents.definition_files import load

    request = pb.ApplyDefinitionsRequest(files=load(paths), installation_wide=installation_wide)
    with connect() as client:
        # Check first: an error status has room for only a few problems, but a check returns them all.
        checked = client.agents.CheckDefinitions(pb.CheckDefinitionsRequest(apply=request, draft=draft))
        for problem in checked.problems:
            print_stderr(format_problem(problem))
        if checked.problems:
            raise InvalidArgument("nothing was applied")
        applied = pb.ApplyDefinitionsResponse(changes=checked.changes)
        if draft and not dry_run:
            stored = client.agents.ApplyDrafts(pb.ApplyDraftsRequest(apply=request))
            applied = pb.ApplyDefinitionsResponse(changes=stored.changes)
        elif not dry_run:
            applied = client.agents.ApplyDefinitions(request)
    suffix = " (dry run)" if dry_run else ""
    for change in applied.changes:
        kind = " (draft)" if change.definition.draft else ""
        print(f"{change.definition.name}@{change.definition.revision} {change.outcome}{kind}{suffix}")
    for warning in applied.warnings:
        print_stderr(warning)
    if any(change.definition.is_graph for change in applied.changes):
        _warn_of_unknown_tools(request.files)


def _warn_of_unknown_tools(files: "Iterable[pb.DefinitionFile]") -> None:
    """It is no error, since the caller of a run may bring a tool of any name."""
    from retinue.api.execution.v1.execution_pb2 import ListToolNamesRequest
    from retinue.core.definitions.documents import format_problem
    from retinue.core.definitions.reading import read
    from retinue.core.graphs.checks import unknown_tools

    # The apply has succeeded, whether or not the execution service can be asked.
    with suppress(RetinueError), connect(patience=0) as client:
        for document in read(files, checks_rules=False)[0]:
            agent = document.agent
            if any(node.tool for node in agent.graph.nodes):
                request = ListToolNamesRequest(agent=agent.name)
                tools = client.execution.ListToolNames(request).names
                for flaw in unknown_tools(agent.graph, tools):
                    problem = document.problem(flaw._replace(path=("graph", *flaw.path)))
                    print_stderr(f"warning: {format_problem(problem)}")


@app.command("list")
def list_agents(as_json: AsJson = False) -> None:
    """List the agents, with their live revisions."""
    print_definitions(graphs=False, as_json=as_json)


@app.command()
def show(
    name: Name,
    written: Annotated[
        bool, typer.Option("--written", help="Print it as it was applied, without inherited fields.")
    ] = False,
) -> None:
    """Print an agent as YAML, including inherited fields."""
    print_yaml(fetch(name), written)


@app.command()
def delete(
    name: Annotated[str, text_argument("Its name.", "NAME")],
    installation_wide: Annotated[
        bool, typer.Option("--installation-wide", help="Delete for every tenant. Needs an operator's token.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Even if idle sessions use it.")] = False,
    yes: Yes = False,
) -> None:
    """Delete an agent or a graph, with all of its revisions."""
    from retinue.api.sessions.v1.agents_pb2 import DeleteAgentRequest

    confirm(f"Delete every revision of {name} for good?", yes)
    with connect() as client:
        client.agents.DeleteAgent(
            DeleteAgentRequest(name=name, installation_wide=installation_wide, force=force)
        )
    print_stderr("Deleted.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a definition, for an editor."""
    from retinue.core.definitions.json_schema import schema_text

    write(schema_text())


for command in (
    rollouts.revisions,
    rollouts.diff,
    rollouts.rollout,
    rollouts.promote,
    rollouts.rollback,
    rollouts.move,
    comparing.compare,
):
    app.command()(command)


def fetch(name: str) -> "agents_pb2.Agent":
    agent: agents_pb2.Agent = call("agents", agents_pb2.GetAgentRequest(name=name)).agent
    return agent


def print_yaml(agent: "agents_pb2.Agent", written: bool = False) -> None:
    from retinue.core.definitions import writing

    shown = agent.written if written and agent.HasField("written") else agent
    write(f"# Revision {agent.revision}, {_origin(agent)}\n{writing.write(shown)}")


def print_definitions(*, graphs: bool, as_json: bool) -> None:
    found = call("agents", agents_pb2.ListAgentsRequest(with_summaries=True, with_drafts=True)).definitions
    columns = ("name", "revision", "origin", "extends", "description")
    rows = [
        (each.name, each.revision, "draft" if each.draft else _origin(each), each.extends, each.description)
        for each in found
        if each.is_graph == graphs
    ]
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        print_table([each.upper() for each in columns], rows)


def _origin(definition: "agents_pb2.Agent | pb.DefinitionSummary") -> str:
    if definition.installation_wide:
        return "installation-wide"
    return "own" if definition.revision else "built-in"
