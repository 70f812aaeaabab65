"""`retinue turns`."""

import sys
from typing import Annotated

import typer

from retinue.cli.connecting import connect
from retinue.cli.terminal import AsJson, SessionName, plain, print_json

app = typer.Typer(name="turns", help="Look inside a turn.", no_args_is_help=True)
_LARGEST = 2**31 - 1


@app.command()
def explain(
    session: SessionName,
    turn: Annotated[int, typer.Option(min=0, max=_LARGEST, help="The turn. Default: the latest.")] = 0,
    step: Annotated[
        int, typer.Option(min=0, max=_LARGEST, help="The model call in it. Default: the last.")
    ] = 0,
    attempt: Annotated[
        int, typer.Option(min=0, max=_LARGEST, help="The attempt at it. Default: the last.")
    ] = 0,
    request: Annotated[
        bool, typer.Option("--request", help="Print the request's body, byte for byte.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what filled a model's request, what was left out, and why."""
    from retinue.api.sessions.v1.manifests_pb2 import GetManifestRequest
    from retinue.cli import explaining

    with connect() as client:
        found = client.manifests.GetManifest(
            GetManifestRequest(session=session, turn=turn, step=step, attempt=attempt)
        )
        if request:
            sys.stdout.buffer.write(explaining.rebuild(client, session, found))
        elif as_json:
            print_json(plain(found))
        else:
            explaining.draw(found.manifest)
