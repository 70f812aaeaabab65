"""The part `users` of the scale benchmark: one tenant with few end users, and one with many.

Each user is a copy of one who has had a real turn, and has messages, items and an entity in memory. So all
have the same words, subjects and names, which is the hardest case for an index that is not by user.
"""

import random
import time
from functools import partial

from retinue.api.memory.v1.memory_pb2 import ListItemsRequest
from retinue.api.memory.v1.values_pb2 import Entity
from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.memory import tables
from tests.benchmarks import instant_model
from tests.benchmarks.contestants import timed_turn
from tests.benchmarks.copies import SESSION_ID, copy_rows, copy_session, settle
from tests.benchmarks.load_rig import TENANT
from tests.memory.client import MemoryClient, audience, claim
from tests.support.waiting import until

TARGET = 1.2
ORIGINAL, NAME, QUESTION = "original", "chat", "What does Bo drink?"
# The original's serial ids are below this.
ID_STEP = 100
_MEMORY = (
    *(tables.partitions, tables.entries, tables.postings, tables.frequencies),
    *(tables.vectors, tables.items, tables.sources, tables.mentions),
)
_USER = "'user-' || n"
_SERIAL = ("id", "shelf", "entry", "item", "segment")
_DIFFERENT = {name: f"{name} + n * {ID_STEP}" for name in _SERIAL} | {
    "user": _USER,
    "scope": f"'user:' || {_USER}",
    "items.id": "id || '_' || n",
    "entity": "hashtextextended(n::text, entity)",
    "conversation": f"CASE conversation WHEN '' THEN '' ELSE {SESSION_ID} END",
    "message_id": "CASE conversation WHEN '' THEN message_id || '_' || n ELSE message_id END",
}


class UserSide:
    def __init__(self, stack, size):
        self.stack, self.size, self._chance = stack, size, random.Random(1)
        self.memory = MemoryClient(stack.local, TENANT)
        self._token = ""
        self.browser = stack.local.client_with(lambda: self._token)

    async def aclose(self):
        await self.browser.aclose()
        await self.memory.__aexit__()

    async def fill(self):
        local, client = self.stack.local, self.stack.client
        session = (await client.session(NAME, user=ORIGINAL)).id
        await timed_turn(client, session, "plain")
        await until(lambda: local.sql("SELECT 1 FROM memory.entries"))
        # Copies of a session that is still to be distilled would each be distilled too.
        await until(lambda: not local.sql("SELECT 1 FROM sessions.roots WHERE undistilled_turn IS NOT NULL"))
        await self.memory.tell(
            "Bo and I drink tea in Lisbon",
            claim("Drinks tea", "drink"),
            claim("Lives in Lisbon", "home", "profile"),
            turn=audience(session, 2, user=ORIGINAL),
            entities=[Entity(name="Bo")],
            user=ORIGINAL,
        )
        await until(lambda: not local.sql("SELECT 1 FROM memory.vectors WHERE model = ''"))
        await copy_session(local, session, self.size, {"user": _USER})
        for table in _MEMORY:
            await copy_rows(local, table, self.size, _DIFFERENT)
        for table in (tables.partitions, tables.entries):
            sequence = f"pg_get_serial_sequence('{table.fullname}', 'id')"
            local.sql(f"SELECT setval({sequence}, max(id)) FROM {table.fullname}")
        print(f"{self.size:,} users take {await settle(local):,.0f} MB", flush=True)

    def any_user(self):
        """`browser` then has that user's token."""
        user = f"user-{self._chance.randint(1, self.size)}"
        self._token = self.stack.local.user_token(TENANT, user)
        return user


async def _timed(call):
    began = time.monotonic()
    return await call, time.monotonic() - began


async def _list_sessions(side, *, by_backend):
    request = ListSessionsRequest(user=side.any_user())
    client = side.stack.client if by_backend else side.browser
    found, seconds = await _timed(client.sessions.ListSessions(request))
    assert [each.user for each in found.sessions] == [request.user]
    return seconds


async def _list_items(side):
    user = side.any_user()
    found, seconds = await _timed(side.browser.memory.ListItems(ListItemsRequest()))
    assert [each.scope for each in found.items] == [f"user:{user}"] * 2
    return seconds


async def _recall(side, *, private):
    user = side.any_user()
    told, seconds = await _timed(side.memory.recall(QUESTION, audience(user=user, private=private)))
    assert {hit.item.scope or hit.segment.scope for hit in told.hits} == {f"user:{user}"}
    assert (len(told.profile), told.degraded) == (2, [])
    return seconds


async def _submit(side):
    side.any_user()
    answer, seconds = await _timed(side.browser.ask(instant_model.message("plain")[1], session=NAME))
    instant_model.first_request((await answer.result()).text)
    return seconds


# Submitting comes last, since it adds more to each of few users' memories than to each of many.
MEASURES = {
    "list a user's sessions, with their token": partial(_list_sessions, by_backend=False),
    "list a user's sessions, with the tenant's": partial(_list_sessions, by_backend=True),
    "list a user's memory items": _list_items,
    "recall": partial(_recall, private=False),
    "recall in a private session": partial(_recall, private=True),
    "submit to a session by its name": _submit,
}
