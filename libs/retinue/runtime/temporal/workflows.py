"""Starting, signalling and describing workflows, for the services that do not run them."""

import asyncio
import contextlib
import hashlib
import json
import re
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from temporalio.api.enums.v1 import IndexedValueType, TaskQueueType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    DescribeTaskQueueRequest,
    DescribeWorkflowExecutionResponse,
    GetWorkflowExecutionHistoryReverseRequest,
)
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    SchedulePolicy,
    ScheduleSpec,
    WorkflowExecution,
    WorkflowExecutionStatus,
)
from temporalio.common import (
    Priority,
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from retinue.core.errors import NotFound, Unavailable
from retinue.core.workflows import SEARCH_ATTRIBUTES, STATE_ATTRIBUTE, TENANT_ATTRIBUTE, TURN, TurnRef
from retinue.runtime.host import Host
from retinue.runtime.temporal.stalls import (
    FAILING_WORKFLOW,
    Stall,
    Standstill,
    has_failing_task,
    may_stand_still,
    stall_of,
    standstill_of,
)

# After this long, a dead worker's workflow task and its local activities go to another worker.
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=4)
RPC_TIMEOUT = timedelta(seconds=5)
# Temporal drops the firings that it has missed by more. Sessions makes up for them, with one.
CATCHUP_WINDOW = timedelta(seconds=10)
LATEST_EVENTS = 100
# Of Temporal's five levels. A task that names none has the third.
LOWEST_PRIORITY = 5
_TURN_ID = re.compile(rf"{TURN}/([^/]+)/(\d+)")


class Workflows:
    def __init__(self, host: Host) -> None:
        self._host, self._config = host, host.settings.temporal
        self._registered = False

    async def start(
        self,
        workflow: str,
        name: str,
        argument: object,
        attributes: Mapping[str, str],
        *,
        once: bool = False,
        replace: bool = False,
        delay: timedelta | None = None,
        signal: str | None = None,
        low_priority: bool = False,
        memo: Mapping[str, object] | None = None,
    ) -> None:
        """Does nothing if a workflow with this id is running or, with `once`, has ever run.

        With `replace`, a running one is terminated instead, in the same step. A `signal` goes to the
        running workflow or the new one. The tasks of one with `low_priority` wait behind all others.
        """
        conflict = (
            WorkflowIDConflictPolicy.TERMINATE_EXISTING if replace else WorkflowIDConflictPolicy.UNSPECIFIED
        )
        reuse = WorkflowIDReusePolicy.REJECT_DUPLICATE if once else WorkflowIDReusePolicy.ALLOW_DUPLICATE
        with contextlib.suppress(WorkflowAlreadyStartedError), _translate_errors():
            await (await self._client()).start_workflow(
                workflow,
                argument,
                id=name,
                id_reuse_policy=reuse,
                id_conflict_policy=conflict,
                task_queue=self._config.task_queue,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                search_attributes=_typed(attributes),
                priority=_fair_priority(attributes.get(TENANT_ATTRIBUTE, ""), low_priority),
                memo=memo,
                start_delay=delay,
                start_signal=signal,
                request_eager_start=not (delay or signal),
                rpc_timeout=RPC_TIMEOUT,
            )

    async def create_schedule(
        self, workflow: str, name: str, argument: object, attributes: Mapping[str, str], spec: ScheduleSpec
    ) -> None:
        """Does nothing if a Temporal Schedule with this id exists."""
        action = ScheduleActionStartWorkflow(
            workflow,
            argument,
            id=name,
            task_queue=self._config.task_queue,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            typed_search_attributes=_typed(attributes),
            priority=_fair_priority(attributes.get(TENANT_ATTRIBUTE, "")),
        )
        schedule = Schedule(action, spec, SchedulePolicy(catchup_window=CATCHUP_WINDOW))
        with contextlib.suppress(ScheduleAlreadyRunningError):
            async with self._briefly() as client:
                await client.create_schedule(name, schedule, search_attributes=_typed(attributes))

    async def delete_schedule(self, name: str) -> None:
        with contextlib.suppress(NotFound):
            async with self._briefly() as client:
                await client.get_schedule_handle(name).delete()

    async def signal(self, name: str, signal: str, argument: object) -> None:
        with _translate_errors():
            handle = (await self._client()).get_workflow_handle(name)
            await handle.signal(signal, argument, rpc_timeout=RPC_TIMEOUT)

    async def inspect(self, name: str) -> tuple[WorkflowExecutionStatus | None, Stall]:
        """A workflow's status, which is None if it does not exist, and what holds it up."""
        with contextlib.suppress(NotFound):
            async with self._briefly() as client:
                found = await client.get_workflow_handle(name).describe()
                raw = found.raw_description
                is_retried = raw.pending_workflow_task.attempt > 1
                if is_retried and has_failing_task(raw, await self._latest_events(client, raw)):
                    return found.status, Stall(FAILING_WORKFLOW)
                return found.status, stall_of(raw, time.time())
        return None, Stall()

    async def running(self, *, except_type: str, older_than: float, limit: int) -> list[str]:
        """The ids of running workflows that started over `older_than` seconds ago, newest first."""
        before = datetime.fromtimestamp(max(time.time() - older_than, 0), UTC).isoformat()
        query = f"{self._running_here()} AND WorkflowType != '{except_type}' AND ExecutionTime < '{before}'"
        async with self._briefly() as client:
            return [each.id async for each in client.list_workflows(query, limit=limit, page_size=limit)]

    async def terminate(self, name: str, reason: str) -> bool:
        """Returns whether it was running."""
        with contextlib.suppress(NotFound), _translate_errors():
            handle = (await self._client()).get_workflow_handle(name)
            await handle.terminate(reason=reason, rpc_timeout=RPC_TIMEOUT)
            return True
        return False

    async def find_running(self, condition: str, limit: int | None) -> list[WorkflowExecution]:
        """`condition` is on search attributes. The answer may be a moment out of date."""
        query = f'ExecutionStatus = "Running" AND {condition}'
        async with self._briefly() as client:
            return [each async for each in client.list_workflows(query, limit=limit)]

    async def standstill(self, name: str) -> Standstill | None:
        """None if the workflow is closed, or has work under way."""
        with contextlib.suppress(NotFound):
            async with self._briefly() as client:
                found = await client.get_workflow_handle(name).describe()
                if found.status == WorkflowExecutionStatus.RUNNING and may_stand_still(found.raw_description):
                    latest = await self._latest_events(client, found.raw_description)
                    return standstill_of(found.raw_description, latest, _attribute(found, STATE_ATTRIBUTE))
        return None

    async def list_turns(
        self, page_size: int, page_token: bytes | None
    ) -> tuple[dict[TurnRef, str], bytes | None]:
        """A page of the running turns with the state that each shows, and the token of the next page."""
        query = f"{self._running_here()} AND WorkflowType = '{TURN}'"
        async with self._briefly() as client:
            pages = client.list_workflows(query, page_size=page_size, next_page_token=page_token)
            await pages.fetch_next_page()
        states = {}
        for each in pages.current_page or ():
            if (place := _TURN_ID.fullmatch(each.id)) and (tenant := _attribute(each, TENANT_ATTRIBUTE)):
                states[TurnRef(tenant, place[1], int(place[2]))] = _attribute(each, STATE_ATTRIBUTE)
        return states, pages.next_page_token

    async def count_workers(self) -> int:
        request = DescribeTaskQueueRequest(
            namespace=self._config.namespace,
            task_queue=TaskQueue(name=self._config.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        async with self._briefly() as client:
            found = await client.workflow_service.describe_task_queue(request)
        # A poll lasts up to a minute, and Temporal lists a poller for several minutes after its last.
        return sum(time.time() - each.last_access_time.seconds < 120 for each in found.pollers)

    def _running_here(self) -> str:
        """Other installations may share the namespace, each with a task queue of its own."""
        return f"ExecutionStatus = 'Running' AND TaskQueue = {json.dumps(self._config.task_queue)}"

    async def _latest_events(
        self, client: Client, found: DescribeWorkflowExecutionResponse
    ) -> Sequence[HistoryEvent]:
        """Newest first."""
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self._config.namespace,
            execution=found.workflow_execution_info.execution,
            maximum_page_size=LATEST_EVENTS,
        )
        return (await client.workflow_service.get_workflow_execution_history_reverse(request)).history.events

    @contextlib.asynccontextmanager
    async def _briefly(self) -> AsyncIterator[Client]:
        """A time limit that also covers the wait for the first connection."""
        try:
            async with asyncio.timeout(RPC_TIMEOUT.total_seconds()):
                with _translate_errors():
                    yield await self._client()
        except TimeoutError:
            raise Unavailable(
                f"Temporal does not answer at {self._config.address}", "TEMPORAL_UNAVAILABLE"
            ) from None

    async def _client(self) -> Client:
        client = await self._host.temporal()
        if not self._registered:
            try:
                await self._register_attributes(client)
            except RPCError as error:
                # On Temporal Cloud, for example, only an operator may add search attributes.
                if error.status not in (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED):
                    raise
            self._registered = True
        return client

    async def _register_attributes(self, client: Client) -> None:
        namespace, service = self._config.namespace, client.operator_service
        known = await service.list_search_attributes(ListSearchAttributesRequest(namespace=namespace))
        missing = set(SEARCH_ATTRIBUTES) - set(known.custom_attributes)
        if missing:
            wanted = dict.fromkeys(missing, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            await service.add_search_attributes(
                AddSearchAttributesRequest(namespace=namespace, search_attributes=wanted)
            )


def _typed(attributes: Mapping[str, str]) -> TypedSearchAttributes:
    return TypedSearchAttributes(
        [SearchAttributePair(SearchAttributeKey.for_keyword(key), value) for key, value in attributes.items()]
    )


def _attribute(found: WorkflowExecution, name: str) -> str:
    return found.typed_search_attributes.get(SearchAttributeKey.for_keyword(name), "")


def _fair_priority(tenant: str, is_low: bool = False) -> Priority:
    """Temporal serves fairness keys in turn. A key has up to 64 bytes; activities and children inherit it."""
    key = tenant if len(tenant) <= 64 else hashlib.sha256(tenant.encode()).hexdigest()
    return Priority(priority_key=LOWEST_PRIORITY if is_low else None, fairness_key=key)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        # A missing namespace has the same status, and says nothing about the workflow.
        if error.status == RPCStatusCode.NOT_FOUND and not any(
            "NamespaceNotFound" in detail.type_url for detail in error.grpc_status.details
        ):
            raise NotFound(error.message) from error
        raise Unavailable(f"Temporal: {error.message}", "TEMPORAL_UNAVAILABLE") from error
