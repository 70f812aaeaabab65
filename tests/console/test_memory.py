"""Browsing, searching and changing memory, and seeing only one's own."""

import pytest
from playwright.async_api import expect

from retinue.api.memory.v1 import memory_pb2 as pb
from retinue.api.memory.v1.values_pb2 import ITEM_STATUS_ACTIVE
from tests.memory.client import MemoryClient, claim, statements
from tests.support.journals import define
from tests.support.memories import distilled, item, remembered

pytestmark = pytest.mark.slow

MOVED, LISBON, PORTO = "I moved to <b>Lisbon</b> in May.", "Lives in Lisbon", "Lives in Porto"


async def held(client, user):
    request = pb.ListItemsRequest(user=user, status=ITEM_STATUS_ACTIVE)
    return set(statements((await client.memory.ListItems(request)).items))


async def confirms(person, name):
    await person.role("dialog").get_by_role("button", name=name, exact=True).click()
    await expect(person.role("dialog")).to_have_count(0)


async def test_a_users_memory_is_searched_corrected_settled_and_forgotten(
    stack, tenant, client, model, person
):
    await define(client, model)
    model.each_turn("Welcome to your new city.")
    model.distiller = distilled(item(LISBON, "home city", "profile"))
    await remembered(stack, client, MOVED, session="moving", user="ann")
    async with MemoryClient(stack, tenant) as memory:
        await memory.add_item(claim("The shop opens at nine", kind="fact"))
        for drink in ("tea", "coffee"):
            await memory.add_item(claim(f"Drinks {drink}", "morning drink"), user="ann")

    await person.opens("memory")
    await person.sees(f"The memory of the tenant {tenant}", "The shop opens at nine")
    await person.sees_no(LISBON)
    await person.types("User", "ann")
    await person.sees("The memory of the user “ann”")
    await person.sees_no("The shop opens at nine")

    await person.types("Search this memory", "Lisbon")
    hits = (await client.memory.SearchMemory(pb.SearchMemoryRequest(query="Lisbon", user="ann"))).hits
    await person.sees(MOVED, "Shares words", f"Score {hits[0].score:.2f}")
    await person.checks_view("memory-search")
    await person.follows(LISBON)
    await person.sees("user:ann", MOVED)
    await person.checks_view("memory-item")
    await person.follows("Open the session")
    await expect(person.role("heading", "moving")).to_be_visible()
    await person.page.go_back()

    await person.presses("Correct")
    await person.role("textbox", "Statement").fill(PORTO)
    await confirms(person, "Save")
    await expect(person.role("heading", PORTO)).to_be_visible()
    await expect(person.role("region", "The item").get_by_role("link")).to_have_text([LISBON])

    await person.follows("Conflicts (1)")
    await person.sees("Drinks tea", "Drinks coffee")
    await person.checks_view("memory-conflicts")
    await person.presses("Keep the later")
    await confirms(person, "Resolve")
    await person.sees("No open conflicts")
    assert await held(client, "ann") == {PORTO, "Drinks coffee"}

    await person.follows("Messages")
    messages = person.role("region", "List of messages").locator(".prose")
    await expect(messages).to_have_text(["Welcome to your new city.", MOVED])
    await person.checks_view("memory-messages")
    await person.role("button", "Forget…").first.click()
    await person.role("menuitem", "Forget this message").click()
    await confirms(person, "Forget")
    await expect(messages).to_have_text([MOVED])

    await person.follows("Items")
    await person.follows(PORTO)
    await person.presses("Forget")
    await confirms(person, "Forget")
    await person.sees(LISBON)
    assert await held(client, "ann") == {LISBON, "Drinks coffee"}
    await person.presses("More actions")
    await person.role("menuitem", "Forget everything").click()
    await confirms(person, "Forget")
    await person.sees("No items yet")
    assert await held(client, "") == {"The shop opens at nine"}


async def test_memory_is_shown_only_to_its_owner_and_under_its_owners_name(stack, tenant, client, person):
    said = {"": "The shop sells nuts", "ann": "Is allergic to nuts", "bob": "Buys nuts weekly"}
    async with MemoryClient(stack, tenant) as memory:
        ids = {user: (await memory.add_item(claim(text), user=user)).id for user, text in said.items()}

    async def sees_only(user):
        await person.sees(f"The memory of the user “{user}”", said[user])
        shown = await person.role("main").inner_text()
        assert [text for text in said.values() if text in shown] == [said[user]]

    await person.opens(f"memory/items/{ids['bob']}", stack.token(tenant, ["memory.read"]))
    await sees_only("bob")
    await expect(person.role("main").get_by_role("button")).to_have_count(0)
    # While another user's list is on its way, the one before it is already gone.
    await person.page.route("**/ListItems", lambda route: None)
    await person.types("User", "ann")
    await person.sees("The memory of the user “ann”")
    assert said["bob"] not in await person.role("main").inner_text()
    await person.page.unroute_all()

    anns = stack.user_token(tenant, "ann")
    await person.opens("memory?user=bob&q=nuts", anns)
    await sees_only("ann")
    await expect(person.page.get_by_label("User", exact=True)).to_have_count(0)
    await expect(person.role("link", "Knowledge")).to_have_count(0)
    await person.opens(f"memory/items/{ids['bob']}?user=bob", token="")
    await person.sees("Not found")
    await sees_only("ann")

    await person.presses("Add an item")
    await person.role("textbox", "Statement").fill("Prefers email")
    await confirms(person, "Add")
    assert await held(client, "ann") == {said["ann"], "Prefers email"}
