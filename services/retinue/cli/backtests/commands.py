"""`retinue backtest` and `retinue evaluations`."""

import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retinue.cli.api import evaluations_pb2 as pb
from retinue.cli.backtests import report
from retinue.cli.connecting import call, connect, fetch_all, paginate
from retinue.cli.terminal import (
    AsJson,
    format_field,
    print_json,
    print_list,
    print_stderr,
    text_argument,
    text_option,
    to_dict,
    write,
)
from retinue.cli.times import parse_time
from retinue.core.errors import InvalidArgument
from retinue.core.text import well_formed

if TYPE_CHECKING:
    from retinue.clients import Client

app = typer.Typer(
    name="evaluations", help="List, show and cancel backtests and test runs.", no_args_is_help=True
)
Id = Annotated[str, text_argument("From `retinue evaluations list`.", "ID")]
Shown = Annotated[int, typer.Option("--show", min=0, help="How many of the changed turns to show in full.")]
PROGRESS_SECONDS = 2
# A backtest outlives a restart of the server, and so should the wait for it.
PATIENCE_SECONDS = 120


def backtest(
    agent: Annotated[
        str, text_argument("The revision to try, as NAME@N. NAME alone is the live one.", "AGENT")
    ],
    last: Annotated[
        int, typer.Option(min=1, max=2000, help="How many of the latest matching turns to rerun.")
    ] = 100,
    since: Annotated[
        str, text_option("Only turns from this time on: an age such as 7d, or a date or time.")
    ] = "",
    until: Annotated[str, text_option("Only turns before this time.")] = "",
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Only sessions with this label.")
    ] = None,
    user: Annotated[str, text_option("Only this end user's turns.")] = "",
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Only turns with a feedback score of at least this.")
    ] = None,
    max_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Only turns with a feedback score of at most this.")
    ] = None,
    model: Annotated[str, text_option("A model, as provider:name, in place of the agent's.")] = "",
    judge: Annotated[str, text_option("A model that says which answer is better, where they differ.")] = "",
    max_cost: Annotated[float, typer.Option(min=0, help="Stop at this cost; 0 means no limit.")] = 0,
    parallel: Annotated[int, typer.Option(min=1, max=16, help="How many turns run at once.")] = 4,
    shown: Shown = 10,
    detach: Annotated[
        bool, typer.Option("--detach", help="Print the backtest's id, and do not wait.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Rerun an agent's recorded turns under another revision or model, touching nothing real.

    It exits with 0 even if turns changed, and with 1 if it was stopped early. Ctrl-C cancels it.
    """
    turns = pb.TurnSelection(
        last=last,
        labels=dict(map(_label_of, labels or ())),
        user=user,
        min_score=min_score,
        max_score=max_score,
    )
    for field, given, option in ((turns.since, since, "--since"), (turns.until, until, "--until")):
        if given:
            field.FromDatetime(parse_time(given, option))
    request = pb.StartEvaluationRequest(
        agent=agent, model=model, judge=judge, max_cost=max_cost, parallel=parallel, turns=turns
    )
    with connect() as client:
        evaluation = client.evaluations.StartEvaluation(request).evaluation
    if detach:
        print_json({"id": evaluation.id}) if as_json else print(evaluation.id)
        return
    with connect(PATIENCE_SECONDS) as client:
        evaluation = _wait_with_progress(client, evaluation)
        _print_report(client, evaluation, shown, as_json)
    if evaluation.state != pb.EVALUATION_STATE_COMPLETED:
        raise typer.Exit(1)


@app.command("list")
def list_evaluations(
    agent: Annotated[str, text_option("Only this agent's.")] = "",
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List backtests and test runs, newest first."""
    found = fetch_all("evaluations", pb.ListEvaluationsRequest(agent=agent), "evaluations", limit)
    columns = dict(
        id="id", kind="kind", agent="request.agent", started="create_time", state="state", cases="cases"
    )
    print_list(found, as_json, **columns, results=report.verdicts_of)


@app.command()
def show(name: Id, shown: Shown = 10, as_json: AsJson = False) -> None:
    """Print the report of a backtest or a test run, as far as it has come."""
    with connect() as client:
        evaluation = client.evaluations.GetEvaluation(pb.GetEvaluationRequest(id=name)).evaluation
        _print_report(client, evaluation, shown, as_json)


@app.command()
def cancel(name: Id) -> None:
    """Stop a backtest or a test run. Its results so far stay."""
    evaluation = call("evaluations", pb.CancelEvaluationRequest(id=name)).evaluation
    print_stderr(f"{evaluation.id} is {format_field(evaluation, 'state')}")


def _wait_with_progress(client: "Client", evaluation: Any) -> Any:
    """Ctrl-C cancels the evaluation."""
    from retinue.testing.running import wait_for

    printed_at = 0.0

    def print_progress(seen: Any) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at >= PROGRESS_SECONDS:
            done = sum(seen.verdicts.values())
            print_stderr(f"{seen.id}: {done} of {seen.cases}  {report.verdicts_of(seen)}".strip())
            printed_at = time.monotonic()

    try:
        print_progress(evaluation)
        return wait_for(client, evaluation, print_progress)
    except KeyboardInterrupt:
        return client.evaluations.CancelEvaluation(pb.CancelEvaluationRequest(id=evaluation.id)).evaluation


def _print_report(client: "Client", evaluation: Any, shown: int, as_json: bool) -> None:
    request = pb.ListCaseResultsRequest(id=evaluation.id, page_size=1000)
    results = list(paginate(client.evaluations.ListCaseResults, request, "results"))
    if evaluation.kind != "backtest" and as_json:
        print_json(to_dict(evaluation) | {"results": list(map(to_dict, results))})
    elif evaluation.kind != "backtest":
        print_list(results, as_json, case="name", verdict="verdict", why=report.why_not_passed)
    elif as_json:
        print_json(report.as_object(evaluation, results))
    else:
        write(report.as_text(report.as_object(evaluation, results), shown))


def _label_of(text: str) -> tuple[str, str]:
    key, equals, value = well_formed(text).partition("=")
    if not equals:
        raise InvalidArgument(f"--label takes KEY=VALUE, not {text!r}")
    return key, value
