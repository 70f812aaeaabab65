import asyncio

import pytest

from retinue.models.scripted import Call
from retinue.runtime.settings import Commits
from tests.long.sizes import sizes
from tests.support.commits import note, noted_commits
from tests.support.journals import outcome
from tests.support.models import Gate
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


@sizes("turns", 12, 200)
async def test_turns_end_while_the_model_holds_up_notes_and_then_all_get_theirs(client, model, turns):
    assert turns > Commits().concurrent_notes
    gate = Gate()
    model.annotator = gate.then("Late.")
    model.each_turn(Call("write_file", {"path": "a", "content": ""}), "Done.")
    sessions = [await client.session() for _ in range(turns)]
    results = await asyncio.gather(
        *(outcome(client, session=each.id, pre_approved=True) for each in sessions)
    )

    assert {each.status for each in results} == {"completed"}
    await until(gate.reached)
    gate.open()
    for session in sessions:
        (commit,) = await noted_commits(client, session.workspace)
        assert note(commit)["sessionId"] == session.id
