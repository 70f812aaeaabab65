"""Access requests, codes, lock-outs and invites."""

import asyncio
from collections import Counter

import pytest

from retinue.api.contacts.v1 import access_pb2 as pb
from retinue.api.contacts.v1 import contacts_pb2 as people
from retinue.api.contacts.v1.outbox_pb2 import (
    DELIVERY_STATE_FAILED,
    ListDeliveriesRequest,
    RetryDeliveryRequest,
)
from retinue.core import errors
from tests.support.channels import add, change, write
from tests.support.histories import history_of, result_of
from tests.support.waiting import until

INVALID = (False, "invalid_code", "Invalid or expired code")


def verdict(response):
    return response.accepted, response.reason, response.reply


async def requests(client):
    return (await client.access.ListAccessRequests(pb.ListAccessRequestsRequest())).requests


async def code_for(client, user):
    await write(client, user, "Hello")
    request = next(each for each in await requests(client) if each.sender.external_user_id == user)
    return (await client.access.ApproveAccess(pb.ApproveAccessRequest(id=request.id))).code


async def outcomes(client):
    found = await client.access.ListVerifications(pb.ListVerificationsRequest())
    return [each.outcome for each in reversed(found.verifications)]


def other_than(*codes):
    return [each for number in range(60) if (each := f"{number:06}") not in codes]


async def test_a_stranger_who_keeps_writing_opens_one_request_and_one_notice(client, model, receiver):
    await add(client, "owner", "guardian", external_chat_id="owners-chat")
    answers = await asyncio.gather(*(write(client, "sam", f"Hello {each}") for each in range(10)))
    (request,) = await requests(client)
    (notice,), (reply,) = await receiver.wait_for("notice.access_requested"), await receiver.wait_for("reply")

    assert {(each.accepted, each.reason) for each in answers} == {(False, "access_requested")}
    assert (notice["externalChatId"], notice["id"], reply["externalChatId"]) == (
        "owners-chat",
        request.id,
        "sam",
    )
    assert (len((await client.outbox.ListDeliveries(ListDeliveriesRequest())).deliveries), model.seen) == (
        2,
        [],
    )


async def test_a_code_is_for_its_sender_alone_once_and_stored_nowhere(stack, client, tenant, model):
    sams, kims = await code_for(client, "sam"), await code_for(client, "kim")
    tables = stack.sql("SELECT table_name FROM information_schema.tables WHERE table_schema = 'contacts'")
    stored = [stack.sql(f"SELECT * FROM contacts.{name}") for (name,) in tables]
    texts = [each for rows in stored for row in rows for each in row if isinstance(each, str | bytes)]
    assert not any(f" {sams}" in str(each) or sams == each or f'"{sams}"' in str(each) for each in texts)

    assert verdict(await write(client, "kim", sams)) == verdict(await write(client, "eve", sams)) == INVALID
    for user, code in (("sam", sams), ("kim", kims)):
        copies = await asyncio.gather(*(write(client, user, code, message_id="1") for _ in range(3)))
        assert [each.reason for each in copies] == ["verified"] * 3
    assert model.seen == []
    sam = (await client.contacts.ListContacts(people.ListContactsRequest(query="sam"))).contacts[0]
    await change(client, sam, status=people.CHANNEL_STATUS_REVOKED)
    assert verdict(await write(client, "sam", sams)) == INVALID
    assert await outcomes(client) == ["someone_elses", "someone_elses", "accepted", "accepted", "wrong"]


async def test_fifty_wrong_guesses_at_once_get_five_checks_and_then_even_the_right_code_fails(client):
    code = await code_for(client, "sam")
    answers = await asyncio.gather(*(write(client, "sam", guess) for guess in other_than(code)[:50]))
    answers.append(await write(client, "sam", code))

    assert set(map(verdict, answers)) == {INVALID}
    assert Counter(await outcomes(client)) == {"wrong": 5, "locked_out": 46}
    (lockout,) = (await client.access.ListLockouts(pb.ListLockoutsRequest())).lockouts
    assert lockout.external_user_id == "sam"
    await client.access.ResetLockout(pb.ResetLockoutRequest(channel_type="chat", external_user_id="sam"))
    assert (await write(client, "sam", code)).reason == "verified"


async def test_failures_stop_counting_and_a_lock_out_ends(stack, client, tenant):
    code = await code_for(client, "sam")
    for moved in (4, 5):
        for guess in other_than(code)[:moved]:
            await write(client, "sam", guess)
        stack.sql(
            "UPDATE contacts.verifications SET time = time - interval '15 min' WHERE tenant = %s", tenant
        )
    assert await outcomes(client) == ["wrong"] * 9
    assert verdict(await write(client, "sam", code)) == INVALID
    stack.sql(
        "UPDATE contacts.lockouts SET end_time = end_time - interval '30 min' WHERE tenant = %s", tenant
    )
    assert (await write(client, "sam", code)).reason == "verified"


async def test_a_code_expires_and_approving_again_replaces_it(stack, client, tenant):
    old = await code_for(client, "sam")
    stack.sql(
        "UPDATE contacts.requests SET code_expire_time = now() WHERE tenant = %s",
        tenant,
    )
    assert (verdict(await write(client, "sam", old)), await outcomes(client)) == (INVALID, ["expired"])
    asked = pb.ApproveAccessRequest(id=(await requests(client))[0].id, request_id="again")
    first, retried = [(await client.access.ApproveAccess(asked)).code for _ in range(2)]
    assert (await write(client, "sam", first)).reason == "verified"
    assert first == retried


@pytest.mark.parametrize("end", ["active", "denied", "expired"])
async def test_the_workflow_follows_a_request_to_its_end(stack, client, tenant, end):
    code = await code_for(client, "sam")
    (request,) = await requests(client)
    query = f"RetinueTenant = '{tenant}' AND RetinueState = 'verification_pending'"
    temporal = await stack.temporal()
    await until(lambda: anext(temporal.list_workflows(query), None))
    if end == "active":
        await write(client, "sam", code)
    elif end == "denied":
        await client.access.DenyAccess(pb.DenyAccessRequest(id=request.id))
    else:
        soon = "expire_time = now() + interval '2 s', check_time = now()"
        stack.sql(f"UPDATE contacts.requests SET {soon} WHERE tenant = %s", tenant)

    assert result_of(await history_of(stack, f"access-request/{request.id}")) == end
    with pytest.raises(errors.FailedPrecondition, match=f"is {end}"):
        await client.access.ApproveAccess(pb.ApproveAccessRequest(id=request.id))
    assert (await write(client, "sam", code)).accepted == (end == "active")


async def test_a_blocked_sender_can_neither_ask_nor_redeem(client):
    code, invite = await code_for(client, "sam"), await client.access.CreateInvite(pb.CreateInviteRequest())
    await client.access.DenyAccess(pb.DenyAccessRequest(id=(await requests(client))[0].id, block=True))

    assert verdict(await write(client, "sam", "Hello again")) == (False, "denied", "")
    assert {verdict(await write(client, "sam", each)) for each in (code, invite.token)} == {INVALID}
    assert (len(await requests(client)), await outcomes(client)) == (1, ["blocked"] * 2)


async def test_without_a_guardians_channel_the_request_is_listed_and_its_notice_says_why(client, receiver):
    await write(client, "sam", "Hello")

    async def failed():
        return (
            await client.outbox.ListDeliveries(ListDeliveriesRequest(state=DELIVERY_STATE_FAILED))
        ).deliveries

    ((delivery,), (request,)) = await until(failed), await requests(client)
    assert (delivery.subject, delivery.last_error) == (request.id, "the guardian has no active chat channel")
    await add(client, "owner", "guardian")
    await client.outbox.RetryDelivery(RetryDeliveryRequest(id=delivery.id))
    assert (await receiver.wait_for("notice.access_requested"))[0]["externalChatId"] == "owner"


async def test_of_concurrent_redemptions_of_a_one_use_invite_one_is_admitted(client, http):
    made = (await http.post("/v1/contacts/invites")).json()
    bodies = [{"token": made["token"], "channelType": "chat", "externalUserId": each} for each in range(8)]
    answers = await asyncio.gather(*(http.post("/v1/contacts/invites/redeem", json=body) for body in bodies))

    assert sorted(each.status_code for each in answers) == [200] + [400] * 7
    assert {each.json()["error"]["message"] for each in answers if each.is_error} == {INVALID[2]}
    assert sum([(await write(client, str(each), "Hello")).accepted for each in range(8)]) == 1
    (listed,) = (await http.get("/v1/contacts/invites")).json()["invites"]
    assert listed == made["invite"] | {"uses": 1}
    assert (len(made["token"]), listed["expiresAt"] - listed["createdAt"]) == (43, 7 * 86_400_000)


async def test_an_invite_with_three_uses_admits_three_senders_and_a_retry_spends_none(client, http):
    made = (await http.post("/v1/contacts/invites", json={"maxUses": 3})).json()

    async def redeem(user):
        body = {"token": made["token"], "channelType": "chat", "externalUserId": user}
        return (await http.post("/v1/contacts/invites/redeem", json=body)).status_code

    async def uses():
        (invite,) = (await http.get("/v1/contacts/invites")).json()["invites"]
        return invite["uses"], invite["maxUses"]

    assert (await write(client, "ana", made["token"])).reason == "verified"
    assert (await redeem("ana"), await uses()) == (200, (1, 3))
    others = [f"guest-{number}" for number in range(5)]
    statuses = await asyncio.gather(*map(redeem, others))

    assert (sorted(statuses), await uses()) == ([200, 200, 400, 400, 400], (3, 3))
    assert Counter(await outcomes(client)) == {"accepted": 3, "used_up": 3}
    admitted = {user for user, status in zip(others, statuses, strict=True) if status == 200}
    contacts = (await client.contacts.ListContacts(people.ListContactsRequest())).contacts
    assert {each.channels[0].external_user_id for each in contacts} == {"ana", *admitted}
    assert await redeem("ana") == 200, "a retry succeeds after the last use too"


async def test_revoking_a_partly_used_invite_keeps_those_it_admitted_and_admits_no_more(client):
    made = await client.access.CreateInvite(pb.CreateInviteRequest(max_uses=3))
    await write(client, "ana", made.token)
    revoked = await client.access.RevokeInvite(pb.RevokeInviteRequest(id=made.invite.id))

    assert (revoked.invite.uses, verdict(await write(client, "ben", made.token))) == (1, INVALID)
    assert (await write(client, "ana", "Hello")).accepted


@pytest.mark.parametrize("cause", ["revoked", "expired", "wrong_channel"])
async def test_an_invite_that_is_void_gets_the_same_reply(stack, client, tenant, cause):
    made = await client.access.CreateInvite(pb.CreateInviteRequest(channel_type="chat"))
    if cause == "revoked":
        await client.access.RevokeInvite(pb.RevokeInviteRequest(id=made.invite.id))
    elif cause == "expired":
        stack.sql("UPDATE contacts.invites SET expire_time = now() WHERE tenant = %s", tenant)
    answer = await write(
        client, "sam", f"/start {made.token}", kind="slack" if cause == "wrong_channel" else "chat"
    )
    assert (verdict(answer), await outcomes(client)) == (INVALID, [cause])


async def test_an_invite_makes_no_guardian_of_whoever_has_the_guardians_revoked_channel(client):
    guardian = await add(client, "owner", "guardian")
    await change(client, guardian, status=people.CHANNEL_STATUS_REVOKED)
    made = await client.access.CreateInvite(pb.CreateInviteRequest())
    assert (await write(client, "owner", made.token)).reason == "verified"
    found = (await client.contacts.ListContacts(people.ListContactsRequest())).contacts
    assert [(each.role, len(each.channels)) for each in found] == [
        (people.ROLE_GUARDIAN, 0),
        (people.ROLE_CONTACT, 1),
    ]


@pytest.mark.slow
async def test_a_flood_of_strangers_or_held_messages_stops_at_the_limit(client):
    answers = await asyncio.gather(*(write(client, f"stranger-{each}", "Hello") for each in range(101)))
    assert Counter(each.reason for each in answers) == {"access_requested": 100, "too_many_requests": 1}
    await add(client, "sam", policy=people.CHANNEL_POLICY_ESCALATE)
    await asyncio.gather(*(write(client, "sam", "Hello") for _ in range(100)))
    with pytest.raises(errors.ResourceExhausted, match="100 messages"):
        await write(client, "sam", "Hello")
