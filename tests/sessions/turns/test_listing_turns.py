"""A tenant's own running turns."""

import pytest

from retinue.api.sessions.v1.operations_pb2 import ListTenantTurnsRequest
from retinue.core.errors import PermissionDenied
from tests.support.models import Gate


async def listed(client, **listing):
    return await client.operations.ListTenantTurns(ListTenantTurnsRequest(listing=listing))


async def test_a_tenant_pages_through_its_own_turns_and_no_one_else_sees_them(stack, client, tenant, model):
    gate = Gate()
    model.in_order(gate.then("Late."))
    answers = [await client.ask("Go.") for _ in range(2)]

    first = await listed(client, page_size=1, stuck=True, quiet_seconds=0.000001)
    second = await listed(client, page_size=1, page_token=first.next_page_token)
    assert [each.session for each in (*first.turns, *second.turns)] == [each.session for each in answers]
    assert not second.next_page_token
    async with stack.client(f"{tenant}-2") as other:
        assert not (await listed(other)).turns
    async with stack.client_with(stack.user_token(tenant, "ana")) as user:
        with pytest.raises(PermissionDenied):
            await listed(user)
    gate.open()
    for answer in answers:
        await answer.result()
