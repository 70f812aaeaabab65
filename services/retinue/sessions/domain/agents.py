"""The agents that every tenant has, and what makes a definition or a turn's options valid."""

from collections import Counter

from retinue.api.sessions.v1.agents_pb2 import Agent
from retinue.api.sessions.v1.sessions_pb2 import TurnOptions
from retinue.core.errors import InvalidArgument
from retinue.core.schemas import check_schema

DEFAULT_AGENT = "assistant"
BUILT_IN = {
    DEFAULT_AGENT: Agent(
        name=DEFAULT_AGENT,
        instructions=(
            "You are a capable, direct assistant. Use your tools when a request needs them, and answer "
            "plainly when it does not. Read a file before you change it. If a tool fails or is refused, "
            "say so; never claim work that was not done."
        ),
    )
}


def check_agent(agent: Agent) -> None:
    if agent.output_schema:
        check_schema(agent.output_schema, "output_schema")


def check_options(options: TurnOptions) -> None:
    if options.output_schema:
        check_schema(options.output_schema, "output_schema")
    for name, count in Counter(tool.spec.name for tool in options.client_tools).items():
        if count > 1:
            raise InvalidArgument(f"the client tool {name} is declared {count} times", "DUPLICATE_TOOL")
    for tool in options.client_tools:
        if tool.spec.input_schema:
            check_schema(tool.spec.input_schema, f"the input_schema of {tool.spec.name}")
