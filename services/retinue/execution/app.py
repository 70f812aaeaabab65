"""Puts the execution service together."""

from pathlib import Path

from retinue.api.execution.v1 import execution_pb2, workspaces_pb2
from retinue.clients.peers import Peers
from retinue.execution.rpc import ExecutionService, WorkspaceService
from retinue.execution.runner import Runner
from retinue.execution.store.ledger import Ledger
from retinue.execution.store.tables import SCHEMA
from retinue.execution.store.workspaces import Workspaces
from retinue.execution.tools.catalog import built_in_tools
from retinue.runtime.home import Home
from retinue.runtime.host import Host


async def install(host: Host) -> None:
    config = host.settings.execution
    database = await host.database(SCHEMA, Path(__file__).parent / "migrations")
    ledger = Ledger(database, config.lease_seconds)
    workspaces = Workspaces(database, (config.workspaces or Home.current().workspaces).resolve())
    tools = built_in_tools(config)
    runner = host.own_caller(
        Runner(host.settings, database, ledger, workspaces, tools, Peers(host, "execution"))
    )
    host.server.add(
        execution_pb2.DESCRIPTOR.services_by_name["ExecutionService"],
        ExecutionService(runner, ledger, workspaces, tools),
    )
    host.server.add(
        workspaces_pb2.DESCRIPTOR.services_by_name["WorkspaceService"],
        WorkspaceService(workspaces, config.allowed_roots),
    )
