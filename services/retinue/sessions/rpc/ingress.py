"""The handlers of IngressService. Who is speaking is for contacts to say, never for the caller."""

from retinue.api.common.v1.channels_pb2 import ChannelMessage
from retinue.api.common.v1.parts_pb2 import ToolResult
from retinue.api.contacts.v1.admission_pb2 import AdmitMessageRequest, HoldMessageRequest
from retinue.api.sessions.v1 import ingress_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.sessions_pb2 import SubmitMessageRequest, SubmitMessageResponse, TurnOptions
from retinue.clients.peers import Peers
from retinue.core.errors import RetinueError, Unavailable
from retinue.runtime.settings import Settings
from retinue.runtime.tokens import Caller
from retinue.sessions.domain import inputs
from retinue.sessions.domain.waits import result
from retinue.sessions.rpc.intake import Intake
from retinue.sessions.store import chats, inbox, turns, waits
from retinue.sessions.store.journals import Journal, Journals

# It holds no text, so that a copy of a message counts as that message even if it was edited since.
_SUBMISSION = SubmitMessageRequest(options=TurnOptions(interactive=True))


class IngressService:
    def __init__(self, settings: Settings, journals: Journals, intake: Intake, peers: Peers) -> None:
        self._settings, self._journals, self._intake, self._peers = settings, journals, intake, peers

    async def ReceiveMessage(
        self, request: pb.ReceiveMessageRequest, caller: Caller
    ) -> pb.ReceiveMessageResponse:
        return await self._take(caller.tenant, request.message, released=False)

    async def ReleaseMessage(
        self, request: pb.ReleaseMessageRequest, caller: Caller
    ) -> pb.ReleaseMessageResponse:
        await self._take(caller.tenant, request.message, released=True)
        return pb.ReleaseMessageResponse()

    async def _take(self, tenant: str, given: ChannelMessage, *, released: bool) -> pb.ReceiveMessageResponse:
        message, contacts = (
            inputs.user_message("", SubmitMessageRequest(text=given.text)),
            self._peers.admission(tenant),
        )
        admitted = await contacts.AdmitMessage(AdmitMessageRequest(message=given))
        if admitted.refusal:
            return pb.ReceiveMessageResponse(reason=admitted.refusal, reply=admitted.reply)
        chat = chats.Chat(admitted.provenance.channel, admitted.chat_id, admitted.shared)
        session = await chats.session_of(self._journals, tenant, chat, self._settings.contacts.agent)
        if admitted.holds and not released:
            await contacts.HoldMessage(HoldMessageRequest(id=admitted.id, session=session, message=given))
            return pb.ReceiveMessageResponse(reason="held")
        message.user_message.message_id = admitted.id
        try:
            await self._intake.accept(tenant, session, [message], admitted.provenance)
            async with self._journals.open(tenant, session) as journal:
                submitted = await self._submit(journal, message)
        except RetinueError as error:
            if error.reason in ("SESSION_NOT_FOUND", "SESSION_CLOSED", "SESSION_PURGED"):
                raise Unavailable(
                    "the chat's session ended just now; send the message again", error.reason
                ) from None
            raise
        return pb.ReceiveMessageResponse(accepted=True, session=session, turn=submitted.turn)

    async def _submit(self, journal: Journal, message: Record) -> SubmitMessageResponse:
        """A chat has no other way to answer the agent's question, so the asked sender's next message does."""
        question = await waits.open_question(journal) if journal.root.active_turn else None
        if (
            question is None
            or (await turns.sender_of(journal)).contact_channel != message.provenance.contact_channel
        ):
            return await inbox.submit(
                journal, message, _SUBMISSION, self._settings.sessions.max_waiting_messages
            )
        if earlier := await inbox.earlier_answer(journal, message, _SUBMISSION):
            return earlier
        answer = result(question.asked, ToolResult(output=message.user_message.parts[0].text))
        answer.provenance.CopyFrom(message.provenance)
        await waits.answer(journal, question, answer, message.user_message.message_id.encode())
        return await inbox.note_used(journal, message, _SUBMISSION)
