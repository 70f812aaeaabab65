"""A parsed definition with the line of each field, so that a flaw can be reported at its line."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from retinue.api.sessions.v1.agents_pb2 import Agent
from retinue.api.sessions.v1.definitions_pb2 import DefinitionProblem
from retinue.core.definitions import forms
from retinue.core.definitions.flaws import FieldPath, Flaw
from retinue.core.errors import InvalidArgument
from retinue.core.text import one_line

MAX_PROBLEMS = 50
INVALID_DEFINITION = "INVALID_DEFINITION"


@dataclass
class Document:
    agent: Agent
    file: str = ""
    lines: dict[FieldPath, int] = field(default_factory=dict)
    broken_rules: list[Flaw] = field(default_factory=list)
    """The validation rules in the protos that it breaks."""

    def problem(self, flaw: Flaw) -> DefinitionProblem:
        problem = locate(flaw, self.agent.DESCRIPTOR, self.file, self.lines)
        problem.definition = one_line(self.agent.name, 100)
        match flaw.path:
            case ("graph", "nodes", int(position), *_):
                problem.node = position
            case ("graph", "edges", int(position), *_):
                problem.edge = position
        return problem


def locate(
    flaw: Flaw, kind: forms.MessageType, file: str, lines: Mapping[FieldPath, int]
) -> DefinitionProblem:
    """A flaw in a message of this kind, with its line and with its path as the file spells it."""
    known = (lines.get(flaw.path[:length]) for length in range(len(flaw.path), -1, -1))
    return DefinitionProblem(
        file=file, line=next(filter(None, known), 0), path=_as_written(flaw.path, kind), message=flaw.message
    )


def _as_written(path: FieldPath, kind: forms.MessageType) -> str:
    text = ""
    for step in path:
        found = kind.fields_by_name.get(step) if kind and isinstance(step, str) else None
        if isinstance(step, int):
            text += f"[{step}]"
        elif found is None:
            text += f".{one_line(step, 100)}"
        else:
            form = forms.form_of(found)
            text += "" if form.inline or form.shorthand else f".{forms.key_of(found)}"
            kind = None if forms.is_map(found) else found.message_type
    return text.removeprefix(".")


def format_problem(problem: DefinitionProblem) -> str:
    """For example `team.yaml:7: handoffs[0]: unknown agent …`."""
    place = f"{problem.file or 'line'}:{problem.line}" if problem.line else problem.file or problem.definition
    return ": ".join(filter(None, (place, problem.path, problem.message)))


def refusal(problems: Iterable[DefinitionProblem]) -> InvalidArgument:
    return InvalidArgument(" | ".join(map(format_problem, problems)), INVALID_DEFINITION)
