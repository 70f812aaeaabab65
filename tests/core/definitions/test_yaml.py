"""Definitions as people write and save them, as Retinue prints them, and as editors check them."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from retinue.api.common.v1.tools_pb2 import PERMISSION_MODE_READ_ONLY
from retinue.api.sessions.v1 import agents_pb2 as pb
from retinue.api.sessions.v1.definitions_pb2 import DefinitionFile
from retinue.core.definitions import writing
from retinue.core.definitions.documents import MAX_PROBLEMS, format_problem
from retinue.core.definitions.json_schema import schema_text
from retinue.core.definitions.reading import read
from retinue.sessions.agents.catalog import BUILT_IN
from tests.support.definitions import applied, outcome_of, refused
from tests.support.stack import ROOT

EXAMPLES = sorted((ROOT / "examples/agents").glob("*.yaml"))
RETURNS = {"returns.md": "Thirty\ndays.\n"}
EXPLOSION = "name: a\nl0: &l0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
LONG_EXPLOSION = f"name: a\nx: &x {'y' * 100_000}\nz: [{'*x, ' * 100}]"
ALIAS_TOWER = "name: a\nl0: &l0 [x]\n" + "".join(f"l{n}: &l{n} [*l{n - 1}]\n" for n in range(1, 99))


def test_each_value_is_read_as_the_type_of_its_field():
    agent = applied("""
        name: no
        description: 1.10
        instructions: on
        tools: [read_file, yes]
        permission_mode: read-only
        decision_mode: off
        caching: no
        temperature: 0
        limits: {tool_calls: 0, wall_seconds: 1e3}
        output_schema: {enum: [no, on, true, "true", 007, 7, 0.5, null, 2026-01-02, 1:30]}
    """)["no"]
    assert agent == pb.Agent(
        name="no",
        revision=1,
        description="1.10",
        instructions="on",
        tools=pb.ToolNames(names=["read_file", "yes"]),
        permission_mode=PERMISSION_MODE_READ_ONLY,
        decision_mode=pb.DECISION_MODE_OFF,
        caching=False,
        model_settings=pb.ModelSettings(temperature=0),
        limits=pb.Limits(tool_calls=0, wall_seconds=1000),
        output_schema='{"enum": ["no", "on", true, "true", "007", 7, 0.5, null, "2026-01-02", "1:30"]}',
    )


def test_anchors_and_merges_work_within_a_document():
    rules = applied("""
        name: a
        permission_rules:
          - &rule {effect: deny, tool: shell}
          - {<<: *rule, tool: write_file}
    """)["a"].permission_rules
    assert [(each.effect, each.tool) for each in rules] == [(3, "shell"), (3, "write_file")]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.replace("---\n", "---\n\ufeff").replace("\n", "\r\n"),
    ],
    ids=["bom", "crlf", "cr", "joined"],
)
def test_how_a_file_was_saved_changes_nothing(saved):
    text = "---\n".join(each.read_text() for each in EXAMPLES)
    attachments = {name: saved(each) for name, each in RETURNS.items()}
    assert applied(saved(f"---\n{text}---\n"), **attachments) == applied(text, **RETURNS)
    assert refused(saved("name: a\n\ntols: []")).line == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "name: a\ninstrutions: x",
            "2: instrutions: unknown field 'instrutions'; did you mean 'instructions'?",
        ),
        (
            "name: a\nlimits:\n  model_call: 1",
            "3: limits.model_call: unknown field 'model_call'; did you mean",
        ),
        ("name: a\nhooks: [x]", "2: hooks: unknown field 'hooks'; did you mean 'hooks', under `context`?"),
        ("name: a\n\u00a0tools: []", "2: tools: unknown field '\\xa0tools'; did you mean 'tools'?"),
        ("name: a\nrevision: 2", "2: revision: revision is set by Retinue"),
        ("name: a\nmodel_settings: {}", "2: write temperature, max_output_tokens, thinking_tokens, effort"),
        ("name: a\ntools: []\ntools: []", "3: duplicate key 'tools', first on line 2"),
        ("name: a\nname: b", "2: duplicate key 'name', first on line 1; put a line of ---"),
        ("name: a\noutput_schema:\n  type: object\n  type: array", "4: duplicate key 'type'"),
        ("name: a\n---\nname: a", "3: name: a is also defined at a.yaml:1"),
        (EXPLOSION, "6: the YAML passes the limit of 50,000 values"),
        (LONG_EXPLOSION, "3: the YAML passes the limit of 4,000,000 characters"),
        (ALIAS_TOWER, "41: this is nested more than 40 deep"),
        ("name: a\nx: &x [*x]", "2: no anchor 'x' is complete yet"),
        ("name: a\nx: " + "[" * 99 + "]" * 99, "2: this is nested more than 40 deep"),
        ("name: a\nx: " + "[" * 1_000_000, "2: this is n"),
        ("#" * 4_000_001, "1: the file is over the limit of 4,000,000 characters"),
        ("name: a\ninstructions: " + "x" * 300_000, "2: instructions: must be at most 262144 bytes"),
        ("name: !!python/name:os.getcwd a", "1: tags such as"),
        (
            "name: a\nlimits:\n\tmodel_calls: 1",
            "3: this is not YAML: found character that cannot start any token; indent with",
        ),
        (
            "name: a\ninstructions: Note: be brief",
            "2: this is not YAML: mapping values are not allowed in this context; put quotes",
        ),
        ("name: a\ninstructions: {{input}}", "2: a key must be text; put quotes"),
        ("name: é\n\ninstructions: \x07", "3: this is not YAML: control characters"),
        ("```yaml\nname: a", "1: this is not YAML: found character that cannot start any token; remove the"),
        (
            "name:\u00a0a\ntools: []",
            "2: this is not YAML: mapping values are not allowed in this context; replace",
        ),
        ("name: a\nextends: ENGINEER", "2: extends: unknown agent 'ENGINEER'; did you mean 'engineer'?"),
        ("name: a\ncontact_tools: ['*']", "2: contact_tools: name each tool"),
        ("# Nothing.\n", "1: the file holds no definition"),
        ("- name: a", "1: expected fields, such as `name: …`, and found a list"),
        ("instructions: x", "1: name: value is required"),
        ("\nname: Billing", "2: name: an agent's name is up to 48 lower-case"),
        ("name: a\ntools:", "2: tools: this has no value; remove it, or write []"),
        ("name: a\ntools: all", "2: tools: expected a list"),
        ("name: a\ntools:\n  - shell\n  - read file", "4: tools[1]: does not match"),
        (
            "name: a\ntemperature: 0,7",
            "2: temperature: expected a number, such as 30 or 0.5, and found '0,7'",
        ),
        ("name: a\ntemperature: 3", "2: temperature: must be greater than or equal to 0 and less"),
        ("name: a\nmax_output_tokens: 99999999999", "2: max_output_tokens: expected a whole number"),
        ("name: a\npermission_mode: never", "2: permission_mode: 'never' is not one of: read_only, ask,"),
        ("name: a\noutput_schema: {type: text}", "2: output_schema: this is not a valid JSON Schema"),
        ("name: a\nmodel: gpt-4o", "2: model: write a model as provider:name"),
        ("name: a\nprovider: ollama\nmodel: llama3:8b", "3: model: this names another provider than ollama"),
        (
            "name: a\nhandoffs:\n  - enginer",
            "3: handoffs[0]: unknown agent 'enginer'; did you mean 'engineer'?",
        ),
        ("name: a\nhandoffs: [a]", "2: handoffs[0]: an agent cannot hand off to itself"),
        ("name: a\nhandoffs: [orchestrator]", "2: handoffs[0]: orchestrator is a graph"),
        ("name: a\nsubagents: [a, a]", "2: subagents[1]: a is listed twice"),
        (
            "name: a\ntools: [shell]\naliases:\n  run: shell",
            "4: aliases.run: the model would know both run and shell",
        ),
        ("name: a\naliases: {shell: x, read_file: x}", "2: aliases.shell: the model would know both"),
        (
            "name: a\nfilters:\n  - stage: input",
            "3: filters[0]: give one of: replace, block, max_characters, plugin",
        ),
        (
            "name: a\nfilters: [{stage: input, block: a, replace: b}]",
            "2: filters[0].replace: give either this or `block`",
        ),
        ("name: a\nfilters: [{stage: input, block: (}]", "2: filters[0].block: this pattern cannot be used"),
        (
            "name: a\nfilters: [{stage: input, block: a|}]",
            "2: filters[0].block: this pattern cannot be used: it matches even",
        ),
        (
            "name: a\nfilters: [{stage: input, block: a, with: b}]",
            "2: filters[0].with: this goes with `replace`",
        ),
        (
            "name: a\nfilters: [{stage: input, block: a, tools: [b]}]",
            "2: filters[0].tools: this needs `stage: tool_result`",
        ),
        ("name: a\nknowledge: [faq.md]", "2: knowledge[0]: this looks like a file; write `file: faq.md`"),
        ("name: a\nknowledge:\n  - file: faq.md", "3: knowledge[0].file: there is no file 'faq.md'"),
        ("name: orchestrator", "1: name: orchestrator is a graph, and a name keeps its kind"),
    ],
    ids=lambda each: each[:40],
)
def test_a_refusal_gives_the_file_the_line_and_the_cause(text, expected):
    assert format_problem(refused(text)).startswith(f"a.yaml:{expected}")


def test_problems_are_reported_together_up_to_a_limit():
    problems = outcome_of("name: a\n" + "".join(f"x{n}: 1\n" for n in range(1000))).problems
    assert [each.line for each in problems] == list(range(2, MAX_PROBLEMS + 2))


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("name: a\ntemperature: 9\nmodle: x", ["modle", "temperature"]),
        ("nmae: a", ["nmae"]),
        ("name: a\ntools: [[x], 'two words']", ["tools[0]"]),
    ],
)
def test_a_field_that_cannot_be_read_hides_no_other_mistake_and_is_reported_once(text, paths):
    assert [each.path for each in outcome_of(text).problems] == paths


def test_a_knowledge_file_is_stored_as_its_text():
    (known,) = applied("name: a\nknowledge: [{file: docs/faq.md}]", **{"docs/faq.md": "Yes."})["a"].knowledge
    assert known == pb.AgentKnowledge(title="faq.md", text="Yes.")


def read_back(agent):
    (document,), problems = read([DefinitionFile(text=writing.write(agent))])
    assert not problems
    return document.agent


def test_what_is_shown_can_be_applied_again():
    everything = applied("---\n".join(each.read_text() for each in EXAMPLES), **RETURNS)
    assert len(everything) > len(BUILT_IN)
    for agent in everything.values():
        again = applied(writing.write(agent), everything)[agent.name]
        assert writing.plain(again) == writing.plain(agent)


TRICKY = (
    st.text()
    | st.text("\n\r \t\x85\u2028\ufeff#:-x")
    | st.sampled_from(["no", "~", "1e3", "<<", "tRUE", "+.5"])
)


@settings(max_examples=150)
@given(TRICKY, TRICKY)
def test_any_text_is_written_so_that_it_reads_back(first, second):
    schema = json.dumps({first: [second, 1e-7, None]}, ensure_ascii=False)
    agent = pb.Agent(name="a", instructions=first, knowledge=[{"text": second}], output_schema=schema)
    assert read_back(agent) == agent


def test_the_published_schema_is_current():
    published = (ROOT / "schemas/definition.schema.json").read_text()
    assert published == schema_text(), "run: retinue agents schema > schemas/definition.schema.json"


def test_the_schema_takes_the_examples_and_flags_mistakes():
    schema = json.loads(schema_text())
    Draft7Validator.check_schema(schema)
    editor = Draft7Validator(schema)
    # This loader takes `yes` for true, which an editor does not.
    texts = [each.read_text().replace("[yes, no]", "[a, b]") for each in EXAMPLES]
    for document in (*yaml.safe_load_all("---\n".join(texts)), *map(writing.plain, BUILT_IN.values())):
        editor.validate(document)
    for mistake in (
        {"tols": []},
        {"temperature": 3},
        {"permission_mode": "x"},
        {"filters": [{"stage": "input"}]},
    ):
        assert not editor.is_valid({"name": "a"} | mistake)
