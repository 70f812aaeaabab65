"""The handlers of ExecutionService and WorkspaceService."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from retinue.api.common.v1.purge_pb2 import PURGE_PHASE_SEAL
from retinue.api.execution.v1 import execution_pb2 as pb
from retinue.api.execution.v1 import workspaces_pb2 as ws
from retinue.core import scopes
from retinue.core.errors import InvalidArgument, PermissionDenied
from retinue.core.ids import WORKSPACE_PREFIX, derived_id, id_for_request
from retinue.core.text import well_formed
from retinue.execution.runner import Runner
from retinue.execution.store.ledger import EVERY_TURN, Key, Ledger
from retinue.execution.store.workspaces import Workspaces
from retinue.execution.survey import survey
from retinue.execution.tools.tool import Tool
from retinue.runtime.tokens import Caller


class ExecutionService:
    def __init__(
        self, runner: Runner, ledger: Ledger, workspaces: Workspaces, tools: dict[str, Tool]
    ) -> None:
        self._runner, self._ledger, self._workspaces, self._tools = runner, ledger, workspaces, tools

    async def ListTools(self, request: pb.ListToolsRequest, caller: Caller) -> pb.ListToolsResponse:
        workspace = await self._workspaces.find(caller.tenant, request.workspace)
        return pb.ListToolsResponse(
            tools=[tool.spec(request.agent) for tool in self._tools.values()],
            permission_mode=(workspace or ws.Workspace()).permission_mode,
        )

    async def SurveyWorkspace(
        self, request: pb.SurveyWorkspaceRequest, caller: Caller
    ) -> pb.SurveyWorkspaceResponse:
        workspace = await self._workspaces.find(caller.tenant, request.workspace)
        if workspace is None:
            return pb.SurveyWorkspaceResponse()
        return await asyncio.to_thread(survey, Path(workspace.path), request)

    async def RunCall(self, request: pb.RunCallRequest, caller: Caller) -> pb.RunCallResponse:
        given = request.key
        key = Key(caller.tenant, given.session, given.turn, given.step, given.position)
        return pb.RunCallResponse(result=await self._runner.run(key, request))

    async def CloseTurn(self, request: pb.CloseTurnRequest, caller: Caller) -> pb.CloseTurnResponse:
        found = await self._runner.close_turn(caller.tenant, request.session, request.turn, request.step)
        return pb.CloseTurnResponse(results=found)

    async def ListCalls(self, request: pb.ListCallsRequest, caller: Caller) -> pb.ListCallsResponse:
        return await self._ledger.list(request)

    async def PurgeLedger(self, request: pb.PurgeLedgerRequest, caller: Caller) -> pb.PurgeLedgerResponse:
        if request.phase == PURGE_PHASE_SEAL:
            await self._runner.close_turn(caller.tenant, request.session, EVERY_TURN)
        else:
            await self._ledger.erase(caller.tenant, request.session)
        return pb.PurgeLedgerResponse()


class WorkspaceService:
    def __init__(self, workspaces: Workspaces, allowed_roots: Sequence[Path]) -> None:
        self._workspaces, self._allowed_roots = workspaces, allowed_roots

    async def CreateWorkspace(
        self, request: ws.CreateWorkspaceRequest, caller: Caller
    ) -> ws.CreateWorkspaceResponse:
        folder = self._adoptable(request.path, caller) if request.path else None
        if folder:
            workspace = derived_id(WORKSPACE_PREFIX, caller.tenant, "path", str(folder))
        else:
            workspace = id_for_request(WORKSPACE_PREFIX, caller.tenant, request.request_id)
        return ws.CreateWorkspaceResponse(
            workspace=await self._workspaces.create(caller.tenant, workspace, folder)
        )

    async def GetWorkspace(self, request: ws.GetWorkspaceRequest, caller: Caller) -> ws.GetWorkspaceResponse:
        return ws.GetWorkspaceResponse(workspace=await self._workspaces.get(caller.tenant, request.workspace))

    async def SetPermissionMode(
        self, request: ws.SetPermissionModeRequest, caller: Caller
    ) -> ws.SetPermissionModeResponse:
        caller.require(scopes.APPROVALS)
        changed = await self._workspaces.set_mode(caller.tenant, request.workspace, request.permission_mode)
        return ws.SetPermissionModeResponse(workspace=changed)

    async def DeleteWorkspace(
        self, request: ws.DeleteWorkspaceRequest, caller: Caller
    ) -> ws.DeleteWorkspaceResponse:
        await self._workspaces.delete(caller.tenant, request.workspace)
        return ws.DeleteWorkspaceResponse()

    def _adoptable(self, path: str, caller: Caller) -> Path:
        real = os.path.realpath(path)
        roots = (
            os.path.realpath(str(root).replace("{tenant}", caller.tenant)) for root in self._allowed_roots
        )
        if scopes.OPERATOR not in caller.scopes and not any(
            Path(real).is_relative_to(root) for root in roots
        ):
            raise PermissionDenied(f"{path} is not under any of execution.allowed_roots", "ROOT_NOT_ALLOWED")
        if not os.path.isdir(real) or well_formed(real) != real:  # noqa: PTH112 (it never raises)
            raise InvalidArgument(
                f"{path} is not a folder with a UTF-8 name on execution's volume", "NO_FOLDER"
            )
        return Path(real)
