"""Usage, stuck turns, unknown outcomes, schedules, contacts and access requests."""

import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from retinue.api.contacts.v1 import contacts_pb2 as contacts
from retinue.core import scopes
from tests.support import schedules
from tests.support.approvals import answers, relaying
from tests.support.channels import add, write
from tests.support.journals import all_of, session_in_workspace
from tests.support.models import Gate, shell
from tests.support.waiting import until

pytestmark = pytest.mark.slow

# On each of the last `days` days: 10 messages, and 10,000 tokens that cost `cost`, if they have a price.
PAST_USAGE = """
INSERT INTO sessions.agent_usage (tenant, day, session, agent, model, "user", turns, input_tokens,
    output_tokens, cache_read_tokens, cache_write_tokens, cost, priced_tokens)
SELECT %s, (now() AT TIME ZONE 'UTC')::date - ago, 'ses_past', %s, %s, %s, 10, 9000, 1000, 4500, 0, %s, %s
FROM generate_series(1, %s) AS ago"""


def used(stack, tenant, agent, days, cost, user="", model="openai:large"):
    stack.sql(PAST_USAGE, tenant, agent, model, user, cost, 10_000 if cost else 0, days)


def cells(person, row):
    return person.role("row").filter(has_text=row).first.get_by_role("cell")


async def chooses(person, label, option):
    await person.role("combobox", label, exact=True).select_option(label=option)


async def test_usage_is_charted_and_tabled_by_period_and_group(stack, tenant, person):
    used(stack, tenant, "support", 40, 1.5, user="<b>ann</b>")
    used(stack, tenant, "support", 2, 0, model="local:small")
    for number in range(1, 9):
        used(stack, tenant, f"helper-{number}", 3 * number, 0.25)
    used(stack, f"{tenant}-2", "theirs", 1, 7)

    await person.opens("operating")
    support = ["support", "310", "279,000", "139,500", "31,000", "310,000", "≥ $43.50"]
    await expect(cells(person, "support")).to_have_text(support)
    await person.sees("≥ $70.50", "20K tokens that had no price, of local:small", "All others")
    await person.sees_no("theirs")
    chart = person.role("img", re.compile(r"Cost by day: highest on .*, at \$3\.50"))
    bars = chart.locator(".usage-bar")
    heights = await bars.evaluate_all("(bars) => bars.map((bar) => bar.style.height)")
    assert (len(heights), heights[0], heights[-2:]) == (30, "37.5%", ["87.5%", "0%"])
    await bars.first.hover()
    await expect(chart.locator(".usage-tip")).to_contain_text("support $1.50")
    await person.checks_view("usage")

    await chooses(person, "Period", "Last 7 days")
    await chooses(person, "Group by", "By user")
    await expect(cells(person, "<b>ann</b>").last).to_have_text("$9.00")
    await chooses(person, "Rows of the table", "For each day")
    await person.page.reload()
    await expect(cells(person, "<b>ann</b>").last).to_have_text("$1.50")
    await person.role("table").scroll_into_view_if_needed()
    await person.checks_view("usage-table")
    await person.opens("operating/usage?period=custom&from=2020-02-01&to=2020-01-01", token="")
    await person.sees("The first day is after the last.")
    await person.types("Last day", "2020-03-01")
    await person.sees("Nothing was used")

    await person.opens("operating/usage?period=year", stack.token("office", [scopes.OPERATOR]))
    await expect(cells(person, f"{tenant}-2").last).to_have_text("$7.00")
    await expect(person.role("img", re.compile("Cost by month"))).to_be_visible()
    await person.sees_no("Schedules")


async def test_a_report_with_too_many_rows_still_has_the_right_totals(stack, tenant, person):
    many_users = PAST_USAGE.replace("'ses_past', %s, %s, %s", "each, %s, %s, each")
    values = (tenant, "support", "openai:large", 1, 10_000, 1)
    stack.sql(f"{many_users}, generate_series(1, 30001) AS each", *values)
    await person.opens("operating/usage?by=user")
    await person.sees("too many rows to show by user", "$30,001.00")


async def test_a_stuck_turn_is_explained_and_stopped(stack, tenant, client, model, person):
    gate = Gate()
    model.in_order(gate.then("Late."))
    own = await client.ask("Go.")
    await until(gate.reached)
    other = await client.ask("Go.")
    await person.opens("operating/turns")
    await person.sees("No turn is stuck")
    stack.sql("UPDATE sessions.roots SET update_time = now() - interval '90 min' WHERE tenant = %s", tenant)

    await person.page.reload()
    row = person.role("listitem").filter(has_text=own.session)
    await expect(row).to_contain_text(re.compile("No known cause.*Silent for 1 h 30 min"))
    for link, end in (("Inspect turn", f"/{own.session}/1"), ("Temporal history", f"%2F{own.session}%2F1")):
        await expect(row.get_by_role("link", name=link)).to_have_attribute("href", re.compile(f"{end}$"))
    await person.checks_view("stuck-turns")
    await row.get_by_role("button", name="Stop").click()
    await person.presses("Stop the turn")
    assert (await own.result()).reason == "cancelled"

    await person.opens("operating/turns?show=all", stack.token("office", [scopes.OPERATOR]))
    await person.role("listitem").filter(has_text=other.session).get_by_role("button", name="Stop").click()
    await person.role("checkbox").check()
    await person.presses("Stop the turn")
    assert (await other.result()).reason == "cancelled"
    gate.open()


async def test_an_unknown_outcome_shows_its_arguments_and_is_settled(stack, tenant, client, model, person):
    model.script = relaying(shell("touch refunded; sleep 60"))
    session, workspace = await session_in_workspace(client)
    answer = await client.ask("Go.", session=session, pre_approved=True)
    await until(Path(workspace.path, "refunded").exists)
    stack.sql(
        "UPDATE execution.calls SET owner = 'dead', lease_time = '2000-01-01' WHERE tenant = %s", tenant
    )
    await answer.result()

    await person.opens("operating/unknown")
    await person.follows("shell")
    await person.sees("$ touch refunded; sleep 60", "takes the scope operator")
    address = person.page.url.partition("/console/")[2]
    await person.opens(
        f"{address}?tenants=own", stack.token(tenant, [*scopes.CLIENT, scopes.OPERATOR], "sre")
    )
    await person.sees("$ touch refunded; sleep 60")
    await person.checks_view("unknown-outcome")
    await person.presses("It took effect")
    await person.types("What you found", "Refund 881 exists.")
    await person.presses("Record it")
    await person.sees("Every outcome is known")
    assert re.search("did take effect.*Refund 881 exists", (await answers(client, session))[-1])


async def test_a_schedule_is_created_paused_fired_and_deleted(stack, tenant, client, model, person):
    await schedules.create(client, (await client.session(user="ann")).id, "Has it arrived?", delay="2d")
    await person.opens("operating/schedules")
    await person.presses("New schedule")
    await person.role("textbox", "Message").fill("Summarise <b>the</b> tickets.")
    await person.types("Time zone", "Europe/Paris")
    await person.types("Cron expression", "61 * * * *")
    await person.presses("Create")
    await expect(person.role("alert")).to_contain_text("61")
    await person.checks_view("new-schedule")
    await person.types("Cron expression", schedules.RARELY)
    await person.presses("Create")
    await person.sees(f"{schedules.RARELY} (Europe/Paris)", "Feb 29", "Summarise <b>the</b> tickets.")

    await person.presses("Pause")
    await person.sees("None while paused")
    await person.presses("Resume")
    await person.sees("Feb 29")
    await person.presses("Fire now")
    await person.presses("Send it")
    await person.sees("1 sent, 0 skipped")
    await person.checks_view("schedule")
    kept, fired = await schedules.listed(client)
    await schedules.endings(client, fired.last_session, 1)
    assert len(await all_of(client, fired.last_session, "user_message")) == 1

    await person.follows("Schedules")
    await expect(cells(person, "Summarise").last).to_have_text("1")
    await person.checks_view("schedules")
    await person.follows("Summarise")
    await person.presses("Delete")
    await person.presses("Delete the schedule")
    await person.sees("Has it arrived?")
    assert await schedules.listed(client) == [kept]


async def test_contacts_are_edited_and_requests_are_granted_and_denied(stack, tenant, client, model, person):
    await add(client, "owner", role="guardian")
    await add(client, "sam", policy=contacts.CHANNEL_POLICY_ESCALATE)
    await write(client, "sam", "May I come at noon?")
    for sender in ("plumber", "spammer"):
        await write(client, sender, "Hello?")
    await person.opens("operating/requests")
    await person.role("listitem").filter(has_text="plumber").get_by_role("button", name="Grant").click()
    await person.presses("Make the code")
    code = await person.page.locator(".access-code").inner_text()
    await person.sees("May I come at noon?")
    await person.checks_view("access-requests")
    await person.presses("Release")
    await person.presses("Release it")
    await person.sees_no("May I come at noon?")
    await until(lambda: any("at noon" in seen.messages[-1].text for seen in model.seen))
    await write(client, "plumber", code)
    await person.role("listitem").filter(has_text="spammer").get_by_role("button", name="Deny").click()
    await person.role("checkbox").check()
    await person.presses("Deny access")
    await person.sees("No one asks for access")

    await person.follows("Contacts")
    await expect(person.role("link", "plumber")).to_contain_text("Active")
    await expect(person.role("link", "spammer")).to_contain_text("Blocked")
    await person.presses("New contact")
    for label, text in (("Name", "Ana"), ("Channel", "sms"), ("Identity", "(415) 555-0132")):
        await person.types(label, text)
    await person.presses("Add")
    await person.presses("Edit")
    await person.types("Relationship", "Sister")
    await person.presses("Save")
    await person.presses("Change access")
    await chooses(person, "Its messages, while it is active", "Hold each for the guardian")
    await person.presses("Save")
    await person.sees("Sister", "Messages held", "+14155550132")
    await person.checks_view("contact")
    (ana,) = (await client.contacts.ListContacts(contacts.ListContactsRequest(query="sister"))).contacts
    assert (ana.display_name, ana.channels[0].policy) == ("Ana", contacts.CHANNEL_POLICY_ESCALATE)

    await person.opens("operating", stack.token(tenant, ["contacts.read"]))
    await person.types("Search contacts", "SIST")
    await expect(person.page.locator(".list a")).to_have_count(1)
    await person.follows("Ana")
    await person.sees("Sister")
    await expect(person.role("button", re.compile("Edit|New contact|Change access"))).to_have_count(0)
    await person.opens("operating/schedules", token="")
    await person.sees("It takes the scope sessions.read.")
