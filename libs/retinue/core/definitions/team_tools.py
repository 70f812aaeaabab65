"""The tools through which an agent reaches people and other agents."""

import json

from retinue.api.common.v1.tools_pb2 import ToolSpec
from retinue.api.sessions.v1.agents_pb2 import Agent, Subagent
from retinue.core.text import head_and_tail

ASK_USER = "ask_user"
HANDOFF_PREFIX = "handoff_to_"
DELEGATE_PREFIX = "delegate_to_"
MESSAGE_SUBAGENT = "message_subagent"
VISIT_NODE = "visit_node"
WORKER_TOOLS = frozenset(
    {
        ASK_USER,
        "update_todos",
        "memory_search",
        "knowledge_search",
        "schedule_follow_up",
        "expand_tool_output",
    }
)
"""The tools that act on the conversation itself, which the worker answers without execution."""
REMOTE_NAME = r"^[a-z][a-z0-9]*([_-][a-z0-9]+)*$"


def local_subagents(agent: Agent) -> list[Subagent]:
    return [each for each in agent.subagents if not each.remote]


def remote_agent_of(tool: str) -> str:
    """The name of the remote agent behind one of execution's tools, if it is such a tool."""
    return tool.removeprefix(DELEGATE_PREFIX) if tool.startswith(DELEGATE_PREFIX) and "__" not in tool else ""


def remote_delegation(name: str, about: str) -> ToolSpec:
    properties = {
        "task": {"type": "string", "minLength": 1},
        "conversation": {
            "type": "string",
            "description": "From an earlier result, to answer or follow it up.",
        },
    }
    schema = {"type": "object", "properties": properties, "required": ["task"], "additionalProperties": False}
    return ToolSpec(
        name=DELEGATE_PREFIX + name,
        description=f"Have {name} do a task, and get its answer. It sees neither this conversation nor your "
        f"files. {head_and_tail(about, 4000)}".strip(),
        input_schema=json.dumps(schema, sort_keys=True),
        has_side_effects=True,
        only_if_named=True,
    )


def names_used_by(agent: Agent) -> set[str]:
    """The agents that it hands off to, delegates to, or runs as nodes."""
    return {
        *(each.agent for each in agent.handoffs),
        *(each.agent for each in local_subagents(agent)),
        *(each.agent for each in agent.graph.nodes),
    }
