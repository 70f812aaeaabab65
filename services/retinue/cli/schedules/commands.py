"""`retinue schedules`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from retinue.cli.api import schedules_pb2 as pb
from retinue.cli.api import sessions_pb2, workspaces_pb2
from retinue.cli.connecting import call, connect, fetch_all
from retinue.cli.terminal import (
    AsJson,
    format_field,
    print_json,
    print_list,
    print_stderr,
    text_argument,
    text_option,
    to_dict,
)
from retinue.core.errors import InvalidArgument
from retinue.core.text import one_line, well_formed

app = typer.Typer(name="schedules", help="Send a message later, once or regularly.", no_args_is_help=True)
Id = Annotated[str, text_argument("From `retinue schedules list`.", "ID")]
# More than any text that the service takes, so that it is the one to refuse.
MAX_INPUT_BYTES = 2**16


@app.command()
def create(
    text: Annotated[str, text_argument("The message; - reads it from standard input.")],
    session: Annotated[
        str, text_option("Send it to this session, creating it on first use. Default: a new one each time.")
    ] = "",
    delay: Annotated[str, text_option("Once, after this long, such as 45m, 1h30m or 2d.", "--in")] = "",
    time: Annotated[str, text_option("Once, at this time, such as 2030-05-17T09:00.", "--at")] = "",
    cron: Annotated[str, text_option("Regularly, at the times of a crontab line such as '0 9 * * 1'.")] = "",
    time_zone: Annotated[
        str,
        text_option(
            "For --at and --cron. Default: the session's, the tenant's, or UTC.", "--time-zone", "--tz"
        ),
    ] = "",
    user: Annotated[str, text_option("The end user whose session it is.")] = "",
    agent: Annotated[str, text_option("The agent of a new session; NAME@3 pins a revision.")] = "",
    workspace: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="The folder that a new session works in."),
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Make new sessions private.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve the tool calls of its turns.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create a schedule, and print its id."""
    if sum(map(bool, (delay, time, cron))) != 1:
        raise InvalidArgument("give exactly one of --in, --at and --cron")
    if text == "-":
        text = sys.stdin.buffer.read(MAX_INPUT_BYTES).decode("utf-8-sig", "replace")
    timing = pb.Timing(delay=delay, time=time, cron=cron, time_zone=time_zone)
    request = pb.CreateScheduleRequest(text=text, timing=timing, pre_approved=yes)
    with connect() as client:
        folder = workspace and workspaces_pb2.CreateWorkspaceRequest(
            path=well_formed(str(workspace.resolve()))
        )
        adopted = client.workspaces.CreateWorkspace(folder).workspace.id if folder else ""
        choices: dict[str, Any] = dict(agent=agent, workspace=adopted, user=user)
        if session:
            request.session = client.session(session, private=private, **choices).id
        else:
            kind = sessions_pb2.SESSION_TYPE_PRIVATE if private else sessions_pb2.SESSION_TYPE_STANDARD
            request.new_session.CopyFrom(
                sessions_pb2.SessionOptions(type=kind, time_zone=time_zone, **choices)
            )
        schedule = client.schedules.CreateSchedule(request).schedule
    if as_json:
        print_json(to_dict(schedule))
    else:
        print(schedule.id)
        print_stderr(f"It is due at {format_field(schedule, 'next_time')}.")


@app.command("list")
def list_schedules(
    session: Annotated[str, text_option("Only this session's schedules.")] = "",
    user: Annotated[str, text_option("Only this end user's schedules.")] = "",
    finished: Annotated[
        bool, typer.Option("--all", help="Also those that finished in the last week.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List active and paused schedules, oldest first."""
    request = pb.ListSchedulesRequest(session=session, user=user, include_finished=finished)
    print_list(
        fetch_all("schedules", request, "schedules"),
        as_json,
        id="id",
        state="state",
        next="next_time",
        when=lambda each: f"{each.cron} ({each.time_zone})" if each.cron else "once",
        session=lambda each: each.session or "new",
        user="user",
        fired="firings",
        reason="reason",
        text=lambda each: one_line(each.text, 60),
    )


@app.command()
def pause(schedule: Id) -> None:
    """Stop a schedule from firing until it is resumed."""
    call("schedules", pb.PauseScheduleRequest(id=schedule))


@app.command()
def resume(schedule: Id) -> None:
    """Let a paused schedule fire again."""
    call("schedules", pb.ResumeScheduleRequest(id=schedule))


@app.command()
def trigger(schedule: Id) -> None:
    """Send a schedule's message now, and print the id of the session that got it."""
    print(call("schedules", pb.TriggerScheduleRequest(id=schedule)).schedule.last_session)


@app.command()
def delete(schedule: Id) -> None:
    """Delete a schedule. The turns that it has started go on."""
    call("schedules", pb.DeleteScheduleRequest(id=schedule))
