"""The RPCs that list and run tools."""

from dataclasses import replace

from retinue.api.common.v1.purge_pb2 import PURGE_PHASE_SEAL
from retinue.api.execution.v1 import execution_pb2 as pb
from retinue.api.execution.v1.code_pb2 import SelectCodeRequest, SelectCodeResponse
from retinue.api.execution.v1.workspaces_pb2 import (
    VOLUME_STATE_NOT_CREATED,
    Workspace,
)
from retinue.core.definitions.team_tools import WORKER_TOOLS
from retinue.core.journal import results
from retinue.core.validation import json_values
from retinue.execution.calls.ledger import EVERY_TURN, Key, Ledger
from retinue.execution.calls.runner import Runner
from retinue.execution.calls.toolbox import Toolbox, UnavailableTool
from retinue.execution.disk.interface import Disks
from retinue.execution.extensions.skills.tool import SkillTool
from retinue.execution.history.committer import Committer
from retinue.execution.remotes.tool import MERGE_BRANCH, PUBLISH_BRANCH, PublishBranch
from retinue.execution.sandbox import report
from retinue.execution.sandbox.sandbox import Sandbox
from retinue.execution.tools.tool import NotSent
from retinue.execution.workspaces.overviews import Overviews
from retinue.execution.workspaces.store import Workspaces
from retinue.runtime.auth.caller import Caller


class CallHandlers:
    def __init__(
        self,
        runner: Runner,
        ledger: Ledger,
        workspaces: Workspaces,
        disks: Disks,
        overviews: Overviews,
        toolbox: Toolbox,
        committer: Committer,
        sandbox: Sandbox,
    ) -> None:
        self._runner, self._ledger, self._workspaces = runner, ledger, workspaces
        self._disks, self._overviews = disks, overviews
        self._toolbox, self._committer, self._sandbox = toolbox, committer, sandbox

    async def ListTools(self, request: pb.ListToolsRequest, caller: Caller) -> pb.ListToolsResponse:
        workspace = await self._toolbox.workspace_to_list(caller.tenant, request)
        tools = await self._toolbox.tools(caller.tenant, request.user, workspace, request.agent)
        if request.task and isinstance(skills := tools.get("skill"), SkillTool):
            tools["skill"] = replace(skills, task=request.task, characters=request.skill_characters)
        return pb.ListToolsResponse(
            tools=[tool.spec(request.agent) for tool in tools.values()],
            permission_mode=(workspace or Workspace()).permission_mode,
            source_rules=self._toolbox.extensions.rules(tools),
        )

    async def ListToolNames(
        self, request: pb.ListToolNamesRequest, caller: Caller
    ) -> pb.ListToolNamesResponse:
        tools = await self._toolbox.tools(caller.tenant, "", None, request.agent)
        of_some_workspaces = ("skill", MERGE_BRANCH, PUBLISH_BRANCH)
        return pb.ListToolNamesResponse(names=sorted({*tools, *of_some_workspaces, *WORKER_TOOLS}))

    async def SurveyWorkspace(
        self, request: pb.SurveyWorkspaceRequest, caller: Caller
    ) -> pb.SurveyWorkspaceResponse:
        workspace = await self._workspaces.find_to_read(caller.tenant, request.workspace)
        if workspace is None:
            return pb.SurveyWorkspaceResponse()
        return await self._overviews.survey(caller.tenant, workspace, request)

    async def SelectCode(self, request: SelectCodeRequest, caller: Caller) -> SelectCodeResponse:
        workspace = await self._workspaces.find(caller.tenant, request.workspace)
        if workspace is None or workspace.volume == VOLUME_STATE_NOT_CREATED:
            return SelectCodeResponse(is_empty=True, index_is_current=True)
        seconds = self._sandbox.settings.index_turn_seconds
        return await self._disks.of(caller.tenant, workspace).tools.select_code(request, seconds)

    async def PreviewCall(self, request: pb.PreviewCallRequest, caller: Caller) -> pb.PreviewCallResponse:
        call = pb.RunCallRequest(tool=request.tool, workspace=request.workspace)
        _, tool = await self._toolbox.for_call(caller.tenant, call)
        if isinstance(tool, PublishBranch):
            return await tool.preview(json_values.parse(request.arguments, "the arguments"))
        if isinstance(tool, UnavailableTool):
            return pb.PreviewCallResponse(failure=results.failure(tool.reason, tool.explanation))
        return pb.PreviewCallResponse()

    async def RunCall(self, request: pb.RunCallRequest, caller: Caller) -> pb.RunCallResponse:
        given = request.key
        key = Key(caller.tenant, given.session, given.turn, given.step, given.position)
        try:
            return pb.RunCallResponse(result=await self._runner.run(key, request))
        except NotSent as error:
            return pb.RunCallResponse(result=error.as_result(), not_sent=True)

    async def CloseTurn(self, request: pb.CloseTurnRequest, caller: Caller) -> pb.CloseTurnResponse:
        return await self._runner.close_turn(caller.tenant, request.session, request.turn, request.step)

    async def ListCalls(self, request: pb.ListCallsRequest, caller: Caller) -> pb.ListCallsResponse:
        return await self._ledger.list(request)

    async def ListUnknownCalls(
        self, request: pb.ListUnknownCallsRequest, caller: Caller
    ) -> pb.ListUnknownCallsResponse:
        unknown = pb.ListCallsRequest(
            state=pb.CALL_STATE_UNKNOWN, page_size=request.page_size, page_token=request.page_token
        )
        listed = await self._ledger.list(unknown, caller.tenant)
        return pb.ListUnknownCallsResponse(calls=listed.calls, next_page_token=listed.next_page_token)

    async def SettleEntry(self, request: pb.SettleEntryRequest, caller: Caller) -> pb.SettleEntryResponse:
        key = Key(caller.tenant, request.session, request.turn, request.step, request.position)
        return pb.SettleEntryResponse(found=await self._ledger.settle_unknown(key, request.happened))

    async def DescribeSandbox(
        self, request: pb.DescribeSandboxRequest, caller: Caller
    ) -> pb.DescribeSandboxResponse:
        if self._toolbox.has_pods:
            return pb.DescribeSandboxResponse(gaps=report.POD_GAPS, mechanisms=report.POD_MECHANISMS)
        is_on = self._sandbox.settings.sandbox != "none"
        return pb.DescribeSandboxResponse(
            obstacle=(is_on and self._sandbox.unavailable_reason()) or "",
            gaps=report.gaps(self._sandbox),
            mechanisms=report.mechanisms(self._sandbox),
        )

    async def CheckToolSources(
        self, request: pb.CheckToolSourcesRequest, caller: Caller
    ) -> pb.CheckToolSourcesResponse:
        return await self._toolbox.extensions.check()

    async def PurgeLedger(self, request: pb.PurgeLedgerRequest, caller: Caller) -> pb.PurgeLedgerResponse:
        tenant, session = caller.tenant, request.session
        if request.phase == PURGE_PHASE_SEAL:
            await self._runner.close_turn(tenant, session, EVERY_TURN)
        else:
            used = await self._ledger.workspaces(tenant, session)
            await self._committer.purge(tenant, session, used)
            await self._ledger.erase(tenant, session)
        return pb.PurgeLedgerResponse()
