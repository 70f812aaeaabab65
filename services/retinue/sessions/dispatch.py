"""Tells Temporal what the database has committed: starts and signals."""

import asyncio
import contextlib
from collections.abc import Iterator
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from retinue.core import workflows as names
from retinue.core.errors import NotFound, Unavailable
from retinue.core.workflows import SessionRef, TurnRef, workflow_id
from retinue.runtime.background import Background
from retinue.runtime.host import Host
from retinue.sessions.store import signals
from retinue.sessions.store.journals import AnyRow, Journal, Journals

# It is what hands a dead worker's workflow task, and the local activities in it, to another.
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=4)
RPC_TIMEOUT = timedelta(seconds=5)


class Dispatcher:
    def __init__(self, host: Host, journals: Journals, background: Background) -> None:
        self._host, self._journals, self._background = host, journals, background
        self._config = host.settings.temporal
        self._starting: dict[str, asyncio.Task[None]] = {}
        self._registered = False

    def committed(self, journal: Journal) -> None:
        if journal.started:
            ref = TurnRef(journal.tenant, journal.root.id, journal.root.active_turn)
            task = self._starting[_id(ref)] = self._background.start(self.start_turn(ref, journal.root.agent))
            task.add_done_callback(lambda _: self._starting.pop(_id(ref)))
        for signal in journal.signals:
            self._background.start(self.send(signal))

    def purged(self, ref: SessionRef) -> None:
        self._background.start(self.start_purge(ref))

    async def start_turn(self, ref: TurnRef, agent: str) -> None:
        attributes = {names.AGENT_ATTRIBUTE: agent, names.STATE_ATTRIBUTE: "running"}
        await self._start(names.TURN, _id(ref), ref, attributes, WorkflowIDReusePolicy.REJECT_DUPLICATE)

    async def start_purge(self, ref: SessionRef) -> None:
        await self._start(
            names.PURGE, workflow_id(names.PURGE, ref.session), ref, {}, WorkflowIDReusePolicy.ALLOW_DUPLICATE
        )

    async def send(self, signal: AnyRow) -> None:
        ref = TurnRef(signal.tenant, signal.session, signal.turn)
        if starting := self._starting.get(_id(ref)):
            await asyncio.wait([starting])
        try:
            with _reaching_temporal():
                handle = (await self._client()).get_workflow_handle(_id(ref))
                await handle.signal(signal.name, signal.argument, rpc_timeout=RPC_TIMEOUT)
        except NotFound:
            with contextlib.suppress(NotFound):
                if (await self._journals.get(ref.tenant, ref.session)).active_turn == ref.turn:
                    return
        await signals.settle(self._journals.database, ref.tenant, signal.id)

    async def status(self, ref: TurnRef) -> WorkflowExecutionStatus | None:
        with contextlib.suppress(NotFound), _reaching_temporal():
            handle = (await self._client()).get_workflow_handle(_id(ref))
            return (await handle.describe(rpc_timeout=RPC_TIMEOUT)).status
        return None

    async def _start(
        self,
        workflow: str,
        name: str,
        ref: TurnRef | SessionRef,
        more: dict[str, str],
        reuse: WorkflowIDReusePolicy,
    ) -> None:
        values = {names.TENANT_ATTRIBUTE: ref.tenant, names.SESSION_ATTRIBUTE: ref.session} | more
        pairs = [
            SearchAttributePair(SearchAttributeKey.for_keyword(key), value) for key, value in values.items()
        ]
        with contextlib.suppress(WorkflowAlreadyStartedError), _reaching_temporal():
            await (await self._client()).start_workflow(
                workflow,
                ref,
                id=name,
                id_reuse_policy=reuse,
                task_queue=self._config.task_queue,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                search_attributes=TypedSearchAttributes(pairs),
                request_eager_start=True,
                rpc_timeout=RPC_TIMEOUT,
            )

    async def _client(self) -> Client:
        client = await self._host.temporal()
        if not self._registered:
            try:
                await self._register_attributes(client)
            except RPCError as error:
                # Where an operator manages them, as on Temporal Cloud, Retinue may not.
                if error.status not in (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED):
                    raise
            self._registered = True
        return client

    async def _register_attributes(self, client: Client) -> None:
        namespace, service = self._config.namespace, client.operator_service
        known = await service.list_search_attributes(ListSearchAttributesRequest(namespace=namespace))
        missing = set(names.SEARCH_ATTRIBUTES) - set(known.custom_attributes)
        if missing:
            wanted = dict.fromkeys(missing, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            await service.add_search_attributes(
                AddSearchAttributesRequest(namespace=namespace, search_attributes=wanted)
            )


@contextlib.contextmanager
def _reaching_temporal() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        # A missing namespace has the same status, and says nothing about the workflow.
        if error.status == RPCStatusCode.NOT_FOUND and not any(
            "NamespaceNotFound" in detail.type_url for detail in error.grpc_status.details
        ):
            raise NotFound(error.message) from error
        raise Unavailable(f"Temporal: {error.message}", "TEMPORAL_UNAVAILABLE") from error


def _id(ref: TurnRef) -> str:
    return workflow_id(names.TURN, ref.session, ref.turn)
