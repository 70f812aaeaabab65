"""Filling a collection, searching it and emptying it."""

import pytest
from playwright.async_api import expect

from retinue.documents.detection import SUFFIXES
from retinue.documents.values import MAX_DOCUMENT_BYTES
from tests.support.knowledge import newest, search

pytestmark = pytest.mark.slow

RETURNS = "\ufeff# Returns\r\n\r\nSend a <b>kettle</b> back within thirty days.\r\n"


async def drop(person, *paths):
    """As a file manager does, since a page cannot make a folder to drop."""
    devtools = await person.page.context.new_cdp_session(person.page)
    data = {"items": [], "files": [str(each) for each in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        await devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 700, "y": 500, "data": data})


async def test_documents_are_uploaded_indexed_searched_and_removed(stack, tenant, client, person, tmp_path):
    files = {
        "articles/returns.md": RETURNS.encode(),
        "articles/.draft.md": b"Hidden",
        "articles/logo.png": b"\x89PNG",
        "hours.TXT": b"We open at nine.",
        "broken.pdf": b"%PDF-1.7\n" + bytes(2**20 + 5),
        "empty.txt": b"",
    }
    (tmp_path / "articles").mkdir()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    with (tmp_path / "huge.txt").open("wb") as huge:
        huge.truncate(MAX_DOCUMENT_BYTES + 1)

    await person.opens("knowledge")
    await person.presses("New collection")
    await person.types("Name", "help desk")
    await person.sees("A name has up to 64")
    await person.types("Name", "help")
    await person.presses("Continue")
    await person.sees("Drop files or folders here")
    await drop(person, *sorted(tmp_path.iterdir()))
    await person.sees("It is empty.", "It has over 50 MiB.", "Only Markdown, text")
    await person.checks_view("knowledge-upload")
    await person.presses("Upload 3 files")
    await person.sees("Uploaded 3 files, 3 left out.")
    rows = person.role("region", "List of documents").locator("tbody tr")
    await expect(rows).to_contain_text(["articles/returns.mdReady", "Failed", "hours.TXTReady"])
    broken = await newest(client, "broken.pdf")
    assert broken.size == len(files["broken.pdf"])
    await person.sees(broken.error)
    await person.checks_view("knowledge-documents")

    picker = person.page.locator("input[type=file]")
    assert set((await picker.get_attribute("accept")).split(",")) == set(SUFFIXES)
    await picker.set_input_files(tmp_path / "hours.TXT")
    await person.sees("Replaces")
    await person.presses("Upload 1 file")
    await person.sees("1 unchanged")

    await person.types("Try a search", "return a kettle")
    best = (await search(client, "return a kettle")).hits[0]
    assert sum(best.signals.values()) == pytest.approx(best.score)
    await expect(person.role("region", "Search results").locator("li").first).to_contain_text(
        f"<b>kettle</b> back within thirty days.Score {best.score:.2f} meaning +{best.signals['meaning']:.2f}"
    )
    await person.checks_view("knowledge-search")

    await person.opens("knowledge", stack.token(tenant, ["memory.read"]))
    await person.sees("1 failed")
    await person.checks_view("knowledge")
    await person.follows("help")
    await expect(rows).to_have_count(3)
    await expect(person.role("main").get_by_role("button")).to_have_count(0)

    await person.opens("knowledge/help?q=")
    await person.presses("Remove hours.TXT")
    await person.presses("Remove")
    await expect(rows).to_contain_text(["articles/returns.md", "broken.pdf"])
    await expect(rows).to_have_count(2)
    await person.presses("More actions")
    await person.role("menuitem", "Remove the collection").click()
    await person.presses("Remove")
    await person.sees("No collections yet")
