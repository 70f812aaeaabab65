"""Messages from the system: Retinue starts a turn by itself, on behalf of someone who asked for it earlier.

The model is told that no person has just said the text, and memory does not store it.
"""

import sys

from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record
from retinue.sessions.journal import inputs
from retinue.sessions.journal.appending import Journal
from retinue.sessions.turns import inbox


def system_message(message_id: str, source: str, text: str, on_behalf_of: Provenance) -> Record:
    """The turn gets the trust of `on_behalf_of`. If that is a contact, the answer goes to their chat.

    `message_id` is the idempotency key. Pass a long text through `Intake.spill` before taking a lock.
    """
    message = inputs.task_message(message_id, text)
    message.provenance.CopyFrom(on_behalf_of)
    message.provenance.system_source = source
    return message


async def submit(
    journal: Journal, message: Record, options: pb.TurnOptions | None = None
) -> pb.SubmitMessageResponse:
    """Start a turn, or queue it even if the queue is full. The same message again changes nothing.

    Like any message, it is refused by a closed session and by the tenant's plan, before anything is written.
    No plan refuses a report on an earlier call.
    """
    return await inbox.submit(journal, message, pb.SubmitMessageRequest(options=options), sys.maxsize)
