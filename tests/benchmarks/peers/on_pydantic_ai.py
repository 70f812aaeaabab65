"""Pydantic AI on Temporal.

Beyond what its guide shows, it starts workflows eagerly, runs them with no sandbox, and notices a dead worker
as soon as Retinue does.
"""

import asyncio
import os
from datetime import timedelta

from orders import obey
from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from temporalio import workflow
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.worker import UnsandboxedWorkflowRunner, Worker
from tools import TOOLS

QUEUE = os.environ["TASK_QUEUE"]
LIMITS = {"start_to_close_timeout": timedelta(seconds=60), "heartbeat_timeout": timedelta(seconds=5)}
agent = Agent(
    OpenAIChatModel("instant"),
    name="benchmark",
    instructions=os.environ["INSTRUCTIONS"],
    tools=TOOLS,
    capabilities=[TemporalDurability(activity_config=LIMITS)],
)


@workflow.defn(name="turn")
class Turn(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, text: str) -> str:
        return (await agent.run(text)).output


async def main():
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])

    async def turn(job, text):
        return await client.execute_workflow(
            Turn.run, text, id=job, task_queue=QUEUE, request_eager_start=True
        )

    async def is_finished(job):
        described = await client.get_workflow_handle(job).describe()
        return described.status == WorkflowExecutionStatus.COMPLETED

    async with Worker(
        client, task_queue=QUEUE, workflows=[Turn], workflow_runner=UnsandboxedWorkflowRunner()
    ):
        await obey(turn=turn, is_finished=is_finished)


if __name__ == "__main__":
    asyncio.run(main())
