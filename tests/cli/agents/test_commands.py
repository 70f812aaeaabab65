"""`retinue agents` and `retinue graphs`."""

import json

import pytest
import yaml

from retinue.core.errors import InvalidArgument
from retinue.documents.definition_files import load
from tests.support.stack import ROOT
from tests.support.teams import apply

pytestmark = pytest.mark.slow


def test_the_examples_are_applied_listed_and_shown(stack, tenant):
    def retinue(*arguments):
        done = stack.run(*arguments, tenant=tenant)
        assert done.returncode == 0, done.stderr
        return done.stdout

    applied = retinue("agents", "apply", str(ROOT / "examples/agents")).splitlines()
    assert {"triage@1 created", "help-desk@1 created", "release-notes@1 created"} <= set(applied)
    graphs = json.loads(retinue("graphs", "list", "--json"))
    assert [(each["name"], each["origin"]) for each in graphs] == [
        ("orchestrator", "built-in"),
        ("release-notes", "own"),
    ]
    known = yaml.safe_load(retinue("agents", "show", "help-desk@1"))["knowledge"][0]
    assert known == {"title": "returns.md", "text": (ROOT / "examples/agents/returns.md").read_text()}


def test_a_refusal_prints_every_problem_on_a_line(stack, tenant):
    done = stack.run(
        "agents", "apply", "-", tenant=tenant, stdin=b"\xef\xbb\xbfname: a\r\ntols: []\r\nmodle: b\r\n"
    )
    assert (done.returncode, done.stderr.splitlines()) == (
        1,
        [
            "stdin:2: tols: unknown field 'tols'; did you mean 'tools'?",
            "stdin:3: modle: unknown field 'modle'; did you mean 'model'?",
            "retinue: nothing was applied",
        ],
    )


def test_knowledge_is_read_only_from_within_the_definitions_folder(tmp_path):
    (folder := tmp_path / "agents").mkdir()
    (tmp_path / "outside.md").write_text("Outside.")
    (folder / "inside.md").write_text("Inside.")
    (folder / "link.md").symlink_to(tmp_path / "outside.md")
    names = [
        "inside.md",
        "../outside.md",
        str(tmp_path / "outside.md"),
        "link.md",
        "absent.md",
        ".",
        "a\0b",
        "x" * 999,
    ]
    (folder / "a.yaml").write_text(json.dumps({"name": "a", "knowledge": [{"file": each} for each in names]}))
    (file,) = load([folder])
    assert dict(file.attachments) == {"inside.md": "Inside."}


def test_a_file_in_another_encoding_is_refused_by_name(tmp_path):
    (tmp_path / "a.yaml").write_bytes("name: a\ninstructions: Café".encode("cp1252"))
    with pytest.raises(InvalidArgument, match=r"a\.yaml:2: this is not UTF-8"):
        load([tmp_path / "a.yaml"])


async def test_a_graph_is_run_and_its_run_is_drawn_after_it_has_changed(stack, tenant, client):
    graph = "{name: flow, graph: {nodes: [%s, {name: end, done: true}], edges: [{from: %s, to: end}]}}"
    await apply(client, graph % ("{name: work, agent: assistant}", "work"))
    ran = stack.run("graphs", "run", "flow", "Go.", "--session", "one", tenant=tenant)
    await apply(client, graph % ("{name: other, tool: list_files}", "other"))

    assert (ran.returncode, ran.stdout, ran.stderr.splitlines()[1:]) == (
        0,
        "Done.\n",
        ["> work started", "  Done."],
    )
    drawn = stack.run("graphs", "show", "flow", "--session", "one", tenant=tenant).stdout
    assert 'n0["work<br>assistant<br>finished"]' in drawn
    assert drawn.endswith("class n1 done\n")
    listed = json.loads(stack.run("sessions", "list", "--parent", "one", "--json", tenant=tenant).stdout)
    assert [each["errand"]["node"] for each in listed] == ["work"]
    assert "is an agent" in stack.run("graphs", "run", "assistant", "Go.", tenant=tenant).stderr
