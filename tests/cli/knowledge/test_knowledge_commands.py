import json

from tests.support.documents import docx, pdf


def test_add_sync_search_list_and_remove(stack, tenant, tmp_path):
    def run(*arguments):
        done = stack.run("knowledge", *map(str, arguments), tenant=tenant)
        return done, json.loads(done.stdout) if "--json" in arguments else None

    folder, outside = tmp_path / "articles", tmp_path / "outside.txt"
    (folder / "old").mkdir(parents=True)
    outside.write_text("Gift cards never expire.")
    for name, data in {
        "returns.md": b"# Returns\n\nSend goods back within 30 days.",
        "old/shipping.docx": docx("Shipping is free."),
        "locked.pdf": pdf(["Secret."], is_encrypted=True),
        "oven.pdf": pdf(["Clean the oven with a damp cloth."]),
        "logo.png": b"\x89PNG",
        "two\nlines.md": b"Refused.",
        ".draft.md": b"Hidden.",
    }.items():
        (folder / name).write_bytes(data)

    done, report = run("add", "help", folder, outside, "--json")
    assert (done.returncode, len(report["added"]), report["skipped"]) == (1, 4, ["articles/logo.png"])
    assert "articles/locked.pdf: " in done.stderr
    assert "rename it" in report["failed"][0]["error"]
    assert "encrypted" in report["failed"][1]["error"]

    (folder / "returns.md").write_text("# Returns\n\nSend goods back within 60 days.")
    for gone in (folder / "old/shipping.docx", folder / "locked.pdf", folder / "two\nlines.md", outside):
        gone.unlink()
    done, report = run("add", "help", folder / "old" / "..", "--sync", "--json")
    assert (done.returncode, report["replaced"], report["unchanged"], report["removed"]) == (
        0,
        ["articles/returns.md"],
        ["articles/oven.pdf"],
        ["articles/locked.pdf", "articles/old/shipping.docx"],
    )
    best = run("search", "help", "How long can I return things?", "--json")[1][0]
    assert (best["document"], best["heading"], best["page"]) == ("articles/returns.md", "Returns", None)
    assert "60 days" in best["text"]
    assert best["score"] > 0
    assert best["signals"]["words"] > 0

    assert run("remove", "help", folder / "oven.pdf", "returns.md")[0].returncode == 0
    assert [each["name"] for each in run("list", "help", "--json")[1]] == ["outside.txt"]
