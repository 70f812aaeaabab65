"""What callers do in a chaos run, drawn from a seed, and the model that answers them."""

import asyncio
import itertools
import re
import time
from contextlib import suppress
from pathlib import Path

import httpx2

from retinue.api.sessions.v1.approvals_pb2 import ResolveApprovalRequest
from retinue.api.sessions.v1.schedules_pb2 import PauseScheduleRequest
from retinue.api.sessions.v1.sessions_pb2 import CancelTurnRequest, SubmitMessageResponse
from retinue.clients.answers import Answer
from retinue.clients.callbacks import Callbacks
from retinue.core.journal.records import text_of
from retinue.models.encoding.history import NO_MESSAGE
from retinue.models.scripted import Say
from tests.chaos.checker import EFFECTS, Sent, answer_to, report_on
from tests.support import schedules
from tests.support.approvals import deferring, resolve
from tests.support.journals import all_of, next_of, session_in_workspace
from tests.support.models import shell

# Enough to be kept by the content service.
LONG_TEXT = "word " * 7000
FIRING_SECONDS = 280
_ORDER = re.compile(r"Message (\w+): (\d) steps of (\d) commands of ([\d.]+) s")
_DEFER = "Ask the staff first. "
_VERDICT = re.compile(r'<system_message source="approval".*\n.*echo (\w+)\.')
RULES = [deferring("", command="*# deferred")]


def order(tag, steps=0, width=1, seconds=0):
    return f"Message {tag}: {steps} steps of {width} commands of {seconds} s."


def script(seen, lingering="sleep {seconds}"):
    """Does what the latest message orders. Each command appends a line that no other does."""
    start = max(index for index, each in enumerate(seen.messages) if each.role == "user")
    if reported := _VERDICT.search(seen.messages[start].text):
        return Say(report_on(reported[1]))
    if seen.messages[start].text == NO_MESSAGE:
        # A worker that wakes from a pause may find the turn answered. The checker notices if this is stored.
        return Say("An attempt that was replaced wrote this.")
    orders = _ORDER.findall(seen.messages[start].text)
    assert orders, f"no order in {seen.messages[start].text[-300:]!r}, under {seen.system[:40]!r}"
    tag, steps, width, seconds = orders[-1]
    step = sum(each.role == "assistant" for each in seen.messages[start:])
    if step >= int(steps):
        return Say(answer_to(tag), between=lambda _: time.sleep(0.1))
    lines = [f"{tag}.{step}.{position}" for position in range(int(width))]
    rest = lingering.format(seconds=seconds)
    if seen.messages[start].text.endswith(_DEFER + order(tag, steps, width, seconds)):
        rest += " # deferred"
    return Say(
        calls=[shell(f"echo {line} >> {EFFECTS} || exit; {rest}", timeout_seconds=120) for line in lines]
    )


class Conversation:
    """One session in a workspace of its own, and all that its caller was promised."""

    def __init__(self, client, http, name, chance):
        self._client, self._http, self._chance = client, http, chance
        self._tags = (f"{name}m{number}" for number in itertools.count())
        self.sent, self.turns = [], set()

    async def open(self):
        self.session, self.workspace = await session_in_workspace(self._client)
        while True:
            # The disk may be full.
            with suppress(OSError):
                Path(self.workspace.path, EFFECTS).touch()
                return self
            await asyncio.sleep(0.2)

    async def episode(self):
        """It begins and ends with the session idle."""
        weights = {
            self._plain: 2,
            self._long: 0.3,
            self._over_http: 1,
            self._commands: 3,
            self._queued: 1,
            self._steered: 1,
            self._resubmitted: 1,
            self._approved: 1.5,
            self.deferred: 1.5,
            self._cancelled: 1,
            self._interrupted: 0.5,
            self._scheduled: 1,
        }
        (play,) = self._chance.choices(list(weights), weights.values())
        for sent, answer in await play():
            await self.hear(sent, answer)

    async def send(self, *plan, stoppable=False, repeats=1, preface="", **choices):
        self.sent.append(sent := Sent(next(self._tags), stoppable=stoppable))
        text, choices = preface + order(sent.tag, *plan), {"pre_approved": True} | choices

        async def submit():
            answer = await self._client.ask(text, session=self.session, request_id=sent.tag, **choices)
            sent.ids.add(answer.message_id)
            return answer

        if repeats > 1:
            await asyncio.gather(*(submit() for _ in range(repeats - 1)))
            await self._dawdle()
        return sent, await submit()

    async def hear(self, sent, answer):
        result = await answer.result()
        sent.heard = result.text
        self.turns.add(result.turn)
        return result

    async def start_long_command(self):
        """Returns once it runs. Only a cancel ends its turn in time."""
        sent, answer = await self.send(1, 1, 110, stoppable=True)
        # After a long fault, the turn may queue behind all the others.
        while f"{sent.tag}." not in Path(self.workspace.path, EFFECTS).read_text():
            await asyncio.sleep(0.02)
        return sent, answer

    async def cancel(self, sent, answer):
        """How the turn ended, and how many seconds after the cancel was accepted."""
        await self._client.sessions.CancelTurn(CancelTurnRequest(session=self.session, turn=answer.turn))
        accepted = time.monotonic()
        return (await self.hear(sent, answer)).status, time.monotonic() - accepted

    async def fire_every_minute(self, is_over):
        """Until the faults are over, and then once more."""
        self.sent.append(sent := Sent(next(self._tags)))
        schedule = await schedules.create(self._client, self.session, order(sent.tag), cron="* * * * *")
        while not is_over():
            await asyncio.sleep(1)
        await self._await_firing(schedule, (await schedules.get(self._client, schedule)).firings + 1)
        paused = (await self._client.schedules.PauseSchedule(PauseScheduleRequest(id=schedule.id))).schedule
        sent.most_firings = paused.last_time.seconds // 60 - schedule.create_time.seconds // 60
        await self.hear(sent, await self._fired(sent, paused))

    async def _scheduled(self):
        self.sent.append(sent := Sent(next(self._tags), most_firings=1))
        text, delay = order(sent.tag, self._chance.randrange(2)), f"{self._chance.uniform(0, 3):.1f}s"
        asked = dict(delay=delay, request_id=sent.tag, pre_approved=True)
        schedule = await schedules.create(self._client, self.session, text, **asked)
        await self._await_firing(schedule, 1)
        # A late retry of the request must not make it fire again.
        return [
            (sent, await self._fired(sent, await schedules.create(self._client, self.session, text, **asked)))
        ]

    async def _await_firing(self, schedule, firings):
        async with asyncio.timeout(FIRING_SECONDS):
            while (await schedules.get(self._client, schedule)).firings < firings:
                await asyncio.sleep(0.3)

    async def _fired(self, sent, schedule):
        """The answer to the last message of a schedule that fires no more."""
        accepted = SubmitMessageResponse(session=self.session, message_id=schedule.last_message_id)
        await Answer(self._client, accepted, Callbacks((), None, None)).result()
        messages = await all_of(self._client, self.session, "user_message")
        sent.ids = {each.message_id for each in messages if f"Message {sent.tag}:" in text_of(each.parts)}
        sent.firings = schedule.firings
        return Answer(self._client, accepted, Callbacks((), None, None))

    async def _plain(self):
        return [await self.send()]

    async def _long(self):
        return [await self.send(preface=LONG_TEXT)]

    async def _over_http(self):
        self.sent.append(sent := Sent(next(self._tags)))
        body = {"text": order(sent.tag), "requestId": sent.tag}
        while True:
            try:
                response = await self._http.post(f"/v1/sessions/{self.session}/messages", json=body)
                if response.status_code != 503:
                    break
            except httpx2.TransportError:
                pass
            await asyncio.sleep(0.2)
        sent.ids.add(name := response.raise_for_status().json()["messageId"])
        accepted = SubmitMessageResponse(session=self.session, message_id=name)
        return [(sent, Answer(self._client, accepted, Callbacks((), None, None)))]

    async def _commands(self):
        return [await self.send(*self._plan())]

    async def _queued(self):
        return [await self.send(*self._plan()), await self.send(), await self.send(1)]

    async def _steered(self):
        first = await self.send(2, 1, 0.3)
        await self._dawdle()
        return [first, await self.send(self._chance.randrange(2), when_busy="steer")]

    async def _resubmitted(self):
        return [await self.send(*self._plan(), repeats=3)]

    async def _approved(self):
        approved = self._chance.random() < 0.7
        sent, answer = await self.send(1, 1, 0.1, pre_approved=False, interactive=True)
        sent.approved = approved
        async for event in answer.events():
            if getattr(event, "approval_asked", None) and event.approval_asked.id:
                request = ResolveApprovalRequest(id=event.approval_asked.id, approved=approved)
                await self._client.approvals.ResolveApproval(request)
        return [(sent, answer)]

    async def deferred(self):
        """Half of the verdicts come while another turn runs."""
        sent, answer = await self.send(1, 1, 0.3, preface=_DEFER, pre_approved=False)
        sent.deferred, sent.approved = True, self._chance.random() < 0.7
        asked = await next_of(answer, "approval_asked")
        await self.hear(sent, answer)
        meanwhile = [await self.send(*self._plan())] if self._chance.random() < 0.5 else []
        await resolve(self._client, asked, sent.approved)
        async for _ in self._client.watch(self.session, until_idle=True):
            pass
        return meanwhile

    async def _cancelled(self):
        sent, answer = await self.send(2, 1, 0.5, stoppable=True)
        await self._dawdle()
        await self._client.sessions.CancelTurn(CancelTurnRequest(session=self.session, turn=answer.turn))
        return [(sent, answer)]

    async def _interrupted(self):
        first = await self.send(2, 1, 0.5, stoppable=True)
        await self._dawdle()
        return [first, await self.send(1, when_busy="interrupt")]

    def _plan(self):
        return (
            self._chance.choice([1, 1, 2]),
            self._chance.choice([1, 1, 2]),
            self._chance.choice([0, 0.3, 1]),
        )

    async def _dawdle(self):
        await asyncio.sleep(self._chance.uniform(0, 3))
