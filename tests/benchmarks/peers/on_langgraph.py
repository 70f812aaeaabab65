"""LangGraph with its PostgreSQL checkpointer, writing each checkpoint before the next step."""

import asyncio
import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from orders import obey
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from tools import TOOLS


def thread(job):
    return {"configurable": {"thread_id": job}}


async def main():
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(os.environ["DATABASE_URL"], min_size=10, kwargs=options) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        model = ChatOpenAI(model="instant", use_responses_api=False)
        graph = create_agent(model, TOOLS, system_prompt=os.environ["INSTRUCTIONS"], checkpointer=saver)

        async def run(job, given):
            return (await graph.ainvoke(given, thread(job), durability="sync"))["messages"][-1].content

        async def turn(job, text):
            return await run(job, {"messages": [{"role": "user", "content": text}]})

        async def is_finished(job):
            return not (await graph.aget_state(thread(job))).next

        await obey(turn=turn, is_finished=is_finished, resume=lambda job: run(job, None))


if __name__ == "__main__":
    asyncio.run(main())
