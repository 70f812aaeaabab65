"""Reading the definitions of a request without blocking the event loop."""

from collections.abc import Sequence
from itertools import islice

from retinue.api.sessions.v1.agents_pb2 import Agent
from retinue.api.sessions.v1.definitions_pb2 import ApplyDefinitionsRequest, DefinitionProblem
from retinue.core.definitions.documents import MAX_PROBLEMS, Document
from retinue.core.definitions.flaws import Flaw
from retinue.core.definitions.reading import read, rule_flaws
from retinue.core.definitions.writing import write
from retinue.core.errors import InvalidArgument
from retinue.core.validation import messages
from retinue.runtime.isolation.pool import run_limited
from retinue.runtime.offloading import offload
from retinue.sessions.agents.checks import MAX_DEFINITION_BYTES
from retinue.sessions.agents.revisions import CHECK_SECONDS

QUICK_YAML_BYTES = 4096


async def read_files(
    tenant: str, request: ApplyDefinitionsRequest
) -> tuple[list[Document], list[DefinitionProblem]]:
    files = list(request.files)
    # With an anchor, a small file can expand to the limit.
    is_quick = request.ByteSize() <= QUICK_YAML_BYTES and not any("&" in each.text for each in files)
    if not is_quick:
        # This process has the validator loaded already. A child loads it only to explain a refusal.
        documents, problems = await run_limited(tenant, read, files, False, base_seconds=CHECK_SECONDS)
        if not problems and await offload(_follow_rules, documents):
            return documents, []
    return await run_limited(tenant, read, files, is_quick=is_quick, base_seconds=CHECK_SECONDS)


async def read_message(tenant: str, agent: Agent) -> tuple[list[Flaw], str]:
    """The rules in the protos that a definition breaks, and its YAML if it can be written."""
    if agent.ByteSize() > MAX_DEFINITION_BYTES:
        return [Flaw((), f"the definition has {agent.ByteSize():,} bytes, over the limit of 1 MiB")], ""
    is_quick = agent.ByteSize() <= QUICK_YAML_BYTES
    return await run_limited(tenant, _flaws_and_yaml, agent, is_quick=is_quick, base_seconds=CHECK_SECONDS)


def allows_more_checks(documents: Sequence[Document], problems: Sequence[DefinitionProblem]) -> bool:
    """The later checks need readable fields, a name and bounded lists, but not flawless nodes and edges."""
    flaws = [flaw for each in documents for flaw in each.broken_rules]
    for flaw in flaws:
        match flaw.path:
            case ("description",) | ("graph", "max_node_visits") | ("graph", "nodes" | "edges", int(), *_):
                continue
        return False
    # A problem that is not a broken rule means that a file or a field could not be read.
    return len(flaws) == len(problems) < MAX_PROBLEMS


def _flaws_and_yaml(agent: Agent) -> tuple[list[Flaw], str]:
    flaws = list(islice(rule_flaws(agent), MAX_PROBLEMS))
    try:
        return flaws, write(agent)
    except InvalidArgument:
        # A field holds invalid JSON. The later checks say which.
        return flaws, ""


def _follow_rules(documents: Sequence[Document]) -> bool:
    try:
        for each in documents:
            messages.validate(each.agent)
    except InvalidArgument:
        return False
    return True
