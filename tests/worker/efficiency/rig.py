"""What the tests of the switches share."""

import json
from pathlib import Path

from retinue.models.scripted import Call, Say
from tests.support.journals import all_of, session_in_workspace


async def session_with(client, files, **choices):
    """A new session's id, and the folder that holds the files."""
    session, workspace = await session_in_workspace(client, **choices)
    for name, text in files.items():
        (path := Path(workspace.path, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return session, Path(workspace.path)


async def events(client, session):
    return [f"{each.outcome}:{each.reason}" for each in await all_of(client, session, "efficiency")]


def read(path):
    return Call("read_file", {"path": path})


def with_plan(call, *steps):
    """Each step is a `when` and a call."""
    listed = [{"when": when, "tool": each.name, "arguments": each.arguments} for when, each in steps]
    return Say(calls=[call, Call("prepare_steps", {"steps": listed})])


def advising(confidence=0.95, **choices):
    usual = {"code": "yes", "memory": "yes", "difficulty": "medium", "risk": "low", "step": "none"}
    answers = {name: {"choice": each, "confidence": confidence} for name, each in (usual | choices).items()}
    return lambda seen: Say(json.dumps(answers), usage=(7, 3))
