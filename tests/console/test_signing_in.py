"""Signing in and out, what a token is shown, and the frame around the views."""

import asyncio
import re
import sys

import pytest
from playwright.async_api import expect

from tests.support.console import downloaded_bytes
from tests.support.journals import outcome
from tests.support.waiting import until

pytestmark = pytest.mark.slow


async def test_a_pasted_token_is_checked_and_then_opens_the_view_that_was_asked_for(stack, tenant, person):
    await person.opens("approvals", token="")
    await person.types("Token", "nonsense")
    await person.presses("Sign in")
    await person.sees("The token is not a JWT.")
    await person.checks_view("sign-in")

    for_all = stack.token("*")
    await person.types("Token", f"\ufeffAuthorization: Bearer {for_all[:50]} {for_all[50:]} ")
    await person.presses("Sign in")
    await person.types("Tenant", tenant)
    await person.page.keyboard.press("Enter")
    await person.sees("Nothing waits for you", tenant)
    await person.checks_view("approvals-empty")

    await person.role("button", "Account").press("Enter")
    await person.role("menuitemradio", "Dark").press("Enter")
    await person.page.emulate_media(color_scheme="light")
    await person.page.reload()
    await expect(person.page.locator("body")).to_have_css("background-color", "rgb(17, 18, 21)")
    await person.role("button", "Account").click()
    await person.role("menuitem", "Sign out").click()
    await person.sees("Sign in to Retinue")
    assert for_all not in await person.page.evaluate("JSON.stringify([localStorage, sessionStorage])")


async def test_single_sign_on_uses_pkce_renews_its_token_and_revokes_it(issuer, tenant, person):
    issuer.user, issuer.refuses_user = {"tenant": tenant}, True
    await person.opens("sessions?status=idle", token="")
    await person.presses("Continue with single sign-on")
    await person.sees("the identity provider refused: access_denied")

    issuer.refuses_user = False
    await person.presses("Continue with single sign-on")
    # The token names no scope. It has the installation's default one.
    await person.sees("No session matches", "ana")
    assert person.page.url == f"{person.url}/console/sessions?status=idle"
    first = issuer.refresh_token
    await until(lambda: issuer.refresh_token > first)
    await person.role("combobox", "Status").select_option("")
    await person.sees("No sessions yet")
    assert not [each for each in person.requests if "code=" in each.partition("#")[0]]

    await person.role("button", "Account").click()
    await person.role("menuitem", "Sign out").click()
    (revoked,) = await until(lambda: issuer.revoked)
    assert int(revoked["token"]) > first


async def test_the_command_signs_in_a_browser_whose_command_line_has_no_token(
    stack, tenant, person, tmp_path
):
    browser, given = tmp_path / "browser", tmp_path / "given"
    browser.write_text(f"#!{sys.executable}\nimport sys\nopen({str(given)!r}, 'w').write(sys.argv[1])")
    browser.chmod(0o755)
    running = asyncio.create_task(
        asyncio.to_thread(stack.run, "console", "approvals", tenant=tenant, BROWSER=str(browser))
    )
    address = await until(lambda: given.exists() and given.read_text())
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}", address)
    await person.page.goto(address)
    person.requests.remove(address)
    await person.sees("Nothing waits for you", tenant)
    assert (await running).stdout.strip() == person.page.url == f"{person.url}/console/approvals"


async def test_only_what_the_scopes_allow_is_shown(stack, tenant, client, person):
    await outcome(client, "Hello.", session="talk")
    await person.opens("sessions/talk", stack.token(tenant, ["sessions.read"]))
    await person.sees("Done.")
    areas = await person.role("navigation", "Areas").get_by_role("link").all_inner_texts()
    assert areas == ["Sessions", "Agents", "Graphs", "Operating"]
    await expect(person.role("button", re.compile("Send|Fork|Rewind|Actions"))).to_have_count(0)
    await person.opens("approvals", token="")
    await person.sees("Your token does not allow this")
    await person.checks_view("no-access")

    await client.session("own", user="ann")
    await person.opens("", stack.user_token(tenant, "ann"))
    await expect(person.page.locator("tbody a")).to_have_text(["own"])

    await person.opens("sessions", stack.tokens.issue("late", tenant, ["sessions.read"], -1))
    await person.sees("You were signed out: the token has expired")


async def test_the_first_load_of_a_conversation_is_under_500_kb(client, person):
    await outcome(client, "Hello.", session="talk")
    await person.opens("sessions/talk")
    await person.sees("Done.")
    await person.page.evaluate("document.fonts.ready.then(() => 0)")
    assert 100_000 < await downloaded_bytes(person.page) < 500_000
    await person.page.reload()
    await person.sees("Done.")
    assert await downloaded_bytes(person.page) < 5000
