"""Teams and graphs in tests: definitions whose agents each have a scripted model."""

from textwrap import dedent

import yaml

from retinue.api.sessions.v1.definitions_pb2 import ApplyDefinitionsRequest, DefinitionFile
from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.models.scripted import Call


async def team(client, models, text):
    """Applies the definitions, and returns each agent's new model by the agent's name."""
    documents = list(yaml.safe_load_all(dedent(text)))
    own = {each["name"]: models.new() for each in documents if "graph" not in each}
    for each in documents:
        each.update({"model": own[each["name"]].name} if each["name"] in own else {})
    await apply(client, yaml.safe_dump_all(documents))
    return own


async def apply(client, text):
    file = DefinitionFile(name="team.yaml", text=dedent(text))
    await client.agents.ApplyDefinitions(ApplyDefinitionsRequest(files=[file]))


async def session_of(client, agent, **choices):
    return (await client.session(agent=agent, **choices)).id


async def children_of(client, session):
    """Oldest first."""
    return (await client.sessions.ListSessions(ListSessionsRequest(parent=session))).sessions[::-1]


def handoff(agent, responsibility="Take it from here."):
    return Call(f"handoff_to_{agent}", {"responsibility": responsibility})


def delegate(agent, task="Do it."):
    return Call(f"delegate_to_{agent}", {"task": task})


def everything_in(seen):
    return seen.raw.decode()
