"""Workspaces: a row each, and a folder."""

import asyncio
import shutil
from pathlib import Path
from typing import Any

from sqlalchemy import Row, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from retinue.api.common.v1.tools_pb2 import PermissionMode
from retinue.api.execution.v1.workspaces_pb2 import Workspace
from retinue.core.errors import NotFound
from retinue.core.ids import SESSION_PREFIX, own_workspace
from retinue.execution.store.tables import workspaces
from retinue.runtime.database import Database


class Workspaces:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._root = database, root

    async def create(self, tenant: str, workspace: str, adopted: Path | None = None) -> Workspace:
        if adopted is None:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._root / workspace).mkdir(exist_ok=True)
        row = insert(workspaces).values(tenant=tenant, id=workspace, path=adopted and str(adopted))
        async with self._database.connection() as connection:
            await connection.execute(row.on_conflict_do_nothing())
        return await self.get(tenant, workspace)

    async def find(self, tenant: str, workspace: str) -> Workspace | None:
        async with self._database.connection() as connection:
            row = (
                await connection.execute(select(workspaces).filter_by(tenant=tenant, id=workspace))
            ).first()
        return self._described(row) if row else None

    async def get(self, tenant: str, workspace: str) -> Workspace:
        found = await self.find(tenant, workspace)
        if found is None:
            raise NotFound(f"there is no workspace {workspace}", "WORKSPACE_NOT_FOUND")
        return found

    async def folder(self, tenant: str, workspace: str) -> Path | None:
        """Where a call runs. A session's own workspace is made on first use."""
        found = await self.find(tenant, workspace)
        if found is None and workspace.startswith(own_workspace(SESSION_PREFIX)):
            found = await self.create(tenant, workspace)
        if found is None:
            return None
        folder = Path(found.path)
        return folder if await asyncio.to_thread(folder.is_dir) else None

    async def set_mode(self, tenant: str, workspace: str, mode: PermissionMode.ValueType) -> Workspace:
        async with self._database.connection() as connection:
            await connection.execute(
                update(workspaces).filter_by(tenant=tenant, id=workspace).values(permission_mode=mode)
            )
        return await self.get(tenant, workspace)

    async def delete(self, tenant: str, workspace: str) -> None:
        found = await self.get(tenant, workspace)
        if not found.adopted:
            await asyncio.to_thread(_remove_tree, Path(found.path))
        async with self._database.connection() as connection:
            await connection.execute(delete(workspaces).filter_by(tenant=tenant, id=workspace))

    def _described(self, row: Row[*tuple[Any, ...]]) -> Workspace:
        return Workspace(
            id=row.id,
            path=row.path or str(self._root / row.id),
            adopted=row.path is not None,
            permission_mode=row.permission_mode,
            create_time=row.create_time,
        )


def _remove_tree(folder: Path) -> None:
    if not folder.exists():
        return
    # Toolchains leave folders read-only, and nothing can be deleted from those.
    pending = [folder]
    while pending:
        current = pending.pop()
        current.chmod(0o700)
        pending += [child for child in current.iterdir() if not child.is_symlink() and child.is_dir()]
    shutil.rmtree(folder)
