"""Running test cases on the server, and waiting for their results."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from retinue.api.common.v1.parts_pb2 import Usage
from retinue.api.sessions.v1 import agent_tests_pb2 as tests_pb
from retinue.api.sessions.v1 import evaluations_pb2 as pb
from retinue.api.sessions.v1.definitions_pb2 import DefinitionFile
from retinue.clients import Client
from retinue.core.definitions.documents import format_problem
from retinue.core.definitions.reading import read
from retinue.core.enums import word
from retinue.core.errors import InvalidArgument, RetinueError
from retinue.core.journal.records import add_usage
from retinue.core.text import one_line
from retinue.documents import definition_files
from retinue.testing.files import Case, FilePath
from retinue.testing.results import Attempt, CaseResult, Report

MAX_RUNS = 2000
POLL_SECONDS = 0.1, 1.0
"""The first pause between polls, and the longest."""


def run_cases(
    cases: Iterable[Case],
    *,
    agent: str = "",
    definitions: Iterable[FilePath] = (),
    model: str = "",
    judge: str = "",
    repeat: int | None = None,
    pass_rate: float | None = None,
    max_cost: float | None = None,
    client: Client | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """Run the cases and wait. A case that fails raises nothing: see `Report.assert_passed`.

    The arguments are the options of `retinue test`. `on_progress` gets the repeats done, and their total.
    """
    _check_options(repeat, pass_rate, max_cost)
    files = definition_files.load([Path(each) for each in definitions])
    defined = _names_defined(files)
    chosen = [_with_options(case, _agent_for(case, agent, defined), repeat, pass_rate) for case in cases]
    if not chosen:
        raise InvalidArgument("there is no case to run")
    if (total := sum(map(_repeats, chosen))) > MAX_RUNS:
        raise InvalidArgument(f"with repeats this is {total:,} runs, over the limit of {MAX_RUNS:,}")
    results: dict[int, CaseResult] = {}
    over, spent = 0, 0.0

    def report_progress(done: int) -> None:
        on_progress(over + done, total)

    with ExitStack() as stack:
        client = client or stack.enter_context(Client())
        # An evaluation has one agent.
        for name in dict.fromkeys(case.agent for case in chosen):
            group = {position: case for position, case in enumerate(chosen) if case.agent == name}
            request = pb.StartEvaluationRequest(
                agent=name,
                model=model,
                judge=judge,
                definitions=files,
                tests=[case.spec for case in group.values() for _ in range(_repeats(case))],
                max_cost=max_cost - spent if max_cost else 0,
            )
            if max_cost and spent >= max_cost:
                ended = pb.Evaluation(request=request, state=pb.EVALUATION_STATE_LIMIT_REACHED)
                found: dict[int, pb.CaseResult] = {}
            else:
                ended, found = run_evaluation(client, request, report_progress)
            attempts = (_attempt(found.get(index), ended) for index in range(len(request.tests)))
            for position, case in group.items():
                own = list(islice(attempts, _repeats(case)))
                results[position] = CaseResult(case, _label(ended, defined), ended.id, own)
            over, spent = over + len(request.tests), spent + ended.cost
    return Report([results[position] for position in sorted(results)])


def run_evaluation(
    client: Client, request: pb.StartEvaluationRequest, on_progress: Callable[[int], None] = lambda done: None
) -> tuple[pb.Evaluation, dict[int, pb.CaseResult]]:
    """The evaluation once it is over, and its results by index. Interrupting the wait cancels it."""
    request.request_id = request.request_id or secrets.token_hex(16)
    evaluation: pb.Evaluation = client.evaluations.StartEvaluation(request).evaluation
    try:
        evaluation = wait_for(client, evaluation, lambda seen: on_progress(sum(seen.verdicts.values())))
    except BaseException:
        with suppress(RetinueError):
            client.evaluations.CancelEvaluation(pb.CancelEvaluationRequest(id=evaluation.id))
        raise
    return evaluation, {result.index: result for result in _results(client, evaluation.id)}


def wait_for(
    client: Client, evaluation: pb.Evaluation, on_progress: Callable[[pb.Evaluation], None]
) -> pb.Evaluation:
    """The evaluation once it is over. `on_progress` gets it whenever more of its cases are done."""
    (pause, longest), reported = POLL_SECONDS, 0
    while evaluation.state == pb.EVALUATION_STATE_RUNNING:
        time.sleep(pause)
        pause = min(pause * 1.1, longest)
        evaluation = client.evaluations.GetEvaluation(pb.GetEvaluationRequest(id=evaluation.id)).evaluation
        if (done := sum(evaluation.verdicts.values())) != reported:
            reported = done
            on_progress(evaluation)
    return evaluation


def _results(client: Client, evaluation: str) -> Iterator[pb.CaseResult]:
    request = pb.ListCaseResultsRequest(id=evaluation)
    while True:
        page = client.evaluations.ListCaseResults(request)
        yield from page.results
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def _check_options(repeat: int | None, pass_rate: float | None, max_cost: float | None) -> None:
    if repeat is not None and not 1 <= repeat <= 100:
        raise InvalidArgument(f"a case is repeated from 1 to 100 times, not {repeat}")
    if pass_rate is not None and not 0 < pass_rate <= 1:
        raise InvalidArgument(f"a pass rate is above 0 and at most 1, such as 0.8, not {pass_rate:g}")
    if max_cost is not None and not max_cost > 0:
        raise InvalidArgument(f"the cost limit must be above 0, not {max_cost:g}")


def _names_defined(files: Sequence[DefinitionFile]) -> list[str]:
    documents, problems = read(files)
    if problems:
        raise InvalidArgument("\n".join(map(format_problem, problems)), "INVALID_DEFINITION")
    return [each.agent.name for each in documents]


def _agent_for(case: Case, agent: str, defined: Sequence[str]) -> str:
    if not agent and case.agent.partition("@")[0] in defined:
        return case.agent.partition("@")[0]
    if name := agent or case.agent or (defined[0] if len(defined) == 1 else ""):
        return name
    raise InvalidArgument(f"{case.file or case} names no agent; add `agent: NAME` to it, or give --agent")


def _with_options(case: Case, agent: str, repeat: int | None, pass_rate: float | None) -> Case:
    spec = tests_pb.TestCase()
    spec.CopyFrom(case.spec)
    spec.MergeFrom(tests_pb.TestCase(repeat=repeat, pass_rate=pass_rate))
    return Case(spec, agent, case.file, case.line)


def _repeats(case: Case) -> int:
    return case.spec.repeat or 1


def _label(evaluation: pb.Evaluation, defined: Sequence[str]) -> str:
    name = evaluation.request.agent.partition("@")[0]
    return f"{name} (unapplied)" if name in defined else evaluation.request.agent


def _attempt(result: pb.CaseResult | None, evaluation: pb.Evaluation) -> Attempt:
    if result is None:
        state = word(pb.EvaluationState, evaluation.state).replace("_", " ")
        return Attempt(error=f"it did not run: the run ended as {state}")
    error, usage = result.problem, Usage()
    if result.HasField("diverged"):
        error = f"no stub matches the call {result.diverged.tool} {one_line(result.diverged.arguments)}"
    for turn in result.turns:
        add_usage(usage, turn.usage)
    return Attempt(
        checks=list(result.checks),
        error=error,
        answer=result.turns[-1].answer if result.turns else "",
        calls=[(call.tool, call.arguments) for turn in result.turns for call in turn.calls],
        usage=usage,
        seconds=result.seconds,
    )
