"""The handlers that answer questions and client tool calls."""

from retinue.api.common.v1.parts_pb2 import ToolResult
from retinue.api.sessions.v1 import sessions_pb2
from retinue.core.journal import results
from retinue.core.journal.wait_kinds import CLIENT_TOOL, QUESTION
from retinue.runtime.auth.caller import Caller
from retinue.sessions.journal import inputs
from retinue.sessions.journal.intake import Intake, caller_provenance
from retinue.sessions.journal.store import Journals
from retinue.sessions.waits import store as wait_store
from retinue.sessions.waits.intake import prepare_result
from retinue.sessions.waits.store import Visibility


class WaitHandlers:
    def __init__(self, journals: Journals, intake: Intake) -> None:
        self._journals, self._intake = journals, intake

    async def AnswerQuestion(
        self, request: sessions_pb2.AnswerQuestionRequest, caller: Caller
    ) -> sessions_pb2.AnswerQuestionResponse:
        await self._answer(caller, QUESTION, request.id, results.success(request.answer), request.request_id)
        return sessions_pb2.AnswerQuestionResponse()

    async def SubmitToolResult(
        self, request: sessions_pb2.SubmitToolResultRequest, caller: Caller
    ) -> sessions_pb2.SubmitToolResultResponse:
        output = request.output
        given = results.failure("client_error", output) if request.is_error else results.success(output)
        await self._answer(caller, CLIENT_TOOL, request.id, given)
        return sessions_pb2.SubmitToolResultResponse()

    async def _answer(
        self, caller: Caller, kind: str, wait_id: str, given: ToolResult, request_id: str = ""
    ) -> None:
        wait = await wait_store.get(self._journals.database, Visibility(caller.tenant), kind, wait_id)
        record = await prepare_result(self._intake, wait, given, caller_provenance(caller))
        async with self._journals.open(wait.tenant, wait.session) as journal:
            await wait_store.answer(journal, wait, record, inputs.digest(given) + request_id.encode())
