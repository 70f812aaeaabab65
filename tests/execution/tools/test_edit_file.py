"""Replacing one passage of a file."""

import asyncio
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest

from retinue.execution.tools.edit_file import MAX_BYTES
from tests.execution.tools.session import Session, numbered


async def test_unread_file_is_not_edited(tmp_path: Path) -> None:
    session = Session(tmp_path)
    file = session.put("file", b"one\ntwo\n")

    result = await session.run("edit_file", path="file", old="one", new="1")

    assert result.reason == "unread"
    assert "Unread lines: 1-2." in result.output.value
    assert file.read_text() == "one\ntwo\n"


async def test_bom_line_ends_and_foreign_bytes_stay(tmp_path: Path) -> None:
    session = Session(tmp_path)
    file = session.put("file", b"\xef\xbb\xbfcaf\xe9\r\none\r\ntwo\r\nend")
    await session.output("read_file", path="file")

    output = await session.output("edit_file", path="file", old="one\ntwo", new="1\n2\n3")

    assert output == "Edited file at line 2."
    assert file.read_bytes() == b"\xef\xbb\xbfcaf\xe9\r\n1\r\n2\r\n3\r\nend"


@pytest.mark.parametrize(
    ("old", "reason", "said"),
    [("z", "not_found", "does not occur"), ("x", "ambiguous", "3 times"), ("y", "no_change", "the same")],
)
async def test_edit_that_cannot_apply_says_why(tmp_path: Path, old: str, reason: str, said: str) -> None:
    session = Session(tmp_path)
    file = session.put("file", b"x x x y\n")
    await session.output("read_file", path="file")

    result = await session.run("edit_file", path="file", old=old, new="y")

    assert result.reason == reason
    assert said in result.output.value
    assert file.read_text() == "x x x y\n"


async def test_concurrent_edits_all_land_after_one_read(tmp_path: Path) -> None:
    session = Session(tmp_path)
    file = session.put("file", numbered(9))
    await session.output("read_file", path="file")

    await asyncio.gather(
        *(session.output("edit_file", path="file", old=f"line {n}", new=f"row {n}") for n in range(1, 10))
    )

    assert file.read_bytes() == numbered(9).replace(b"line", b"row")


async def test_edits_through_two_replicas_all_land(tmp_path: Path) -> None:
    session, other = Session(tmp_path / "workspace"), Session(tmp_path / "workspace")
    file = session.put("file", numbered(9))
    await session.output("read_file", path="file")

    calls = (session.call(path="file", old=f"line {n}", new=f"row {n}") for n in range(1, 10))
    await asyncio.gather(
        *(
            replica.tools["edit_file"].run(replace(call, git_dir=tmp_path / "history"))
            for replica, call in zip(cycle([session, other]), calls)
        )
    )

    assert file.read_bytes() == numbered(9).replace(b"line", b"row")


async def test_huge_file_is_refused(tmp_path: Path) -> None:
    session = Session(tmp_path)
    session.put("file", b"x" * MAX_BYTES + b"y")

    assert (await session.run("edit_file", path="file", old="y", new="z")).reason == "too_large"
