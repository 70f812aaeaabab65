"""Scripting the model that distils, and waiting until a turn is remembered."""

import json
import re

from retinue.models.scripted import Say
from tests.support.histories import children, history_of
from tests.support.journals import outcome


def item(statement, subject="", kind="preference", **more):
    return dict(statement=statement, subject=subject, kind=kind, **more)


def distilled(*items):
    return lambda seen: Say(f"```json\n{json.dumps({'items': items})}\n```")


def known_id(seen, word):
    return re.search(rf"(mem_\w+) .*{word}", seen.messages[0].text)[1]


def block(seen, name):
    """The text of a request's block; empty if it has none."""
    found = (re.search(rf"<{name}\b.*?>\n(.*?)\n</{name}>", each.text, re.DOTALL) for each in seen.messages)
    return next((each[1] for each in found if each), "")


async def remembered(stack, client, text, **choices):
    result = await outcome(client, text, **choices)
    assert result.status == "completed", result
    await until_remembered(stack, result.session, result.turn)
    return result


async def until_remembered(stack, session, turn):
    for child in children(await history_of(stack, f"turn/{session}/{turn}")):
        if child.startswith("remember/"):
            await history_of(stack, child)
