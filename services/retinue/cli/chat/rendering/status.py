"""The lines around the transcript: the title, usage figures, current activity and checklist."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

from rich.text import Text

from retinue.api.common.v1.tools_pb2 import PermissionMode
from retinue.api.sessions.v1.journal_pb2 import Checklist
from retinue.api.sessions.v1.sessions_pb2 import SESSION_TYPE_PRIVATE
from retinue.cli.chat.conversation import Conversation
from retinue.cli.chat.open_session import OpenSession
from retinue.cli.chat.rendering.lines import single_line
from retinue.cli.sessions.allowances import allowance_for
from retinue.core.enums import word
from retinue.core.journal import costs
from retinue.core.journal.child_runs import label_of

METER_CELLS = 8
_SEPARATOR = Text.assemble((" · ", "dim"))
_SPINNER = "◐◓◑◒"
_MARKS = {
    "done": ("✓ ", "green", "dim"),
    "in_progress": ("● ", "yellow", "bold"),
    "failed": ("✗ ", "red", ""),
}
_AS_ITEMS = {
    "running": "in_progress",
    "waiting": "in_progress",
    "finished": "done",
    "failed": "failed",
    "cancelled": "failed",
}


def title(current: OpenSession) -> Text:
    session, folder = current.session, PurePath(current.workspace_path).name
    parts = [
        single_line(current.agent_name, "bold blue"),
        single_line(folder),
        single_line(session.name or session.id, "dim"),
    ]
    return _SEPARATOR.join(filter(None, parts))


def _warnings(current: OpenSession) -> Text:
    flags = {"private": current.session.type == SESSION_TYPE_PRIVATE, "approving all": current.approves_all}
    return _SEPARATOR.join(Text(name, "bold yellow") for name, is_on in flags.items() if is_on)


def _mode(current: OpenSession) -> Text:
    mode = current.workspace_mode or current.agent.permission_mode
    return Text(word(PermissionMode, mode).replace("_", "-") if mode else "")


def _context(current: OpenSession) -> Text:
    if not current.limit_tokens:
        return Text()
    share = current.conversation.context_tokens / current.limit_tokens
    cells = min(METER_CELLS, round(share * METER_CELLS))
    colour = "red" if share > 0.9 else "yellow" if share > 0.7 else "green"
    meter = Text.assemble(("━" * cells, colour), ("━" * (METER_CELLS - cells), "bright_black"))
    return Text.assemble(meter, f" {share:.0%} of {_count(current.limit_tokens)}")


def _partial_mark(conversation: Conversation) -> str:
    """Marks usage as a lower bound while the start of the running turn is not loaded."""
    return "+" if conversation.running and not conversation.started else ""


def _tokens(current: OpenSession) -> Text:
    conversation = current.conversation
    usage, more = conversation.usage, _partial_mark(conversation)
    counts = f"{_count(usage.input_tokens)}{more} in {_count(usage.output_tokens)}{more} out"
    return Text(counts if usage.input_tokens else "")


def _cost(current: OpenSession) -> Text:
    cost, more = costs.cost_in(current.conversation.usage), _partial_mark(current.conversation)
    return Text("" if cost is None else f"cost {costs.shown(cost)}{more}")


# Most important first, since a narrow terminal cuts off the last.
FIGURES: Sequence[Callable[[OpenSession], Text]] = (_warnings, _mode, _context, _tokens, _cost)


def figures(current: OpenSession, chosen_model: str) -> Text:
    model = single_line(chosen_model or current.agent.model or current.conversation.model, "dim")
    return _SEPARATOR.join(filter(None, [*(figure(current) for figure in FIGURES), model]))


def activity(current: OpenSession, now: float) -> Text:
    conversation = current.conversation
    if current.connection_error:
        return single_line(f"Trying again: {current.connection_error}", "red")
    if not conversation.running:
        return Text("Undoing…" if conversation.is_rewinding else "", "yellow")
    if current.cancelling_turn == conversation.running:
        return Text("Stopping…", "yellow")
    if current.wait:
        return Text.assemble(("Waiting for you", "yellow"), (" · Esc cancels the turn", "dim"))
    call = next(iter(conversation.open_calls.values()), None)
    doing = "Waiting for approval" if conversation.waits else f"Running {call.name}" if call else "Working"
    seconds = f" {max(0, now - conversation.started.time.seconds):.0f}s" if conversation.started else ""
    spinner = (f"{_SPINNER[int(4 * now) % len(_SPINNER)]} ", "blue")
    return Text.assemble(spinner, single_line(doing), (f"{seconds} · Esc cancels", "dim"))


def placeholder(current: OpenSession) -> str:
    """The input box's placeholder, which says what typing will do."""
    if current.proposed_rewind:
        return "Type y to undo, or n to keep everything"
    if not (wait := current.wait):
        return "Type to steer the turn" if current.conversation.running else "Message, or / for commands"
    if wait.HasField("approval_asked"):
        always = "a to always allow, " if allowance_for(wait) else ""
        return f"Type y to allow, {always}n to deny, or what to do instead"
    if wait.question_asked.only_choices:
        return "One of the choices, or its number"
    return "A number, or your own answer" if wait.question_asked.choices else "Your answer"


def progress(conversation: Conversation, rows: int) -> Text:
    """The agent's checklist until it is done, and the children of a turn that runs."""
    lists, items = {}, conversation.checklist.items
    if items and (conversation.running or any(item.status != "done" for item in items)):
        lists["Checklist"] = list(items)
    for child_run in conversation.children if conversation.running else ():
        text = label_of(child_run.child) + (" waits" if child_run.state == "waiting" else "")
        item = Checklist.Item(text=text, status=_AS_ITEMS[child_run.state])
        lists.setdefault("Graph" if child_run.child.node else "Subagents", []).append(item)
    return Text("\n").join(_listed(heading, each, rows // len(lists)) for heading, each in lists.items())


def _listed(heading: str, items: Sequence[Checklist.Item], rows: int) -> Text:
    """A heading, and as many items as fit around the first that is not done. With no rows, one line."""
    done = [item.status in ("done", "failed") for item in items]
    first_open = [*done, False].index(False)
    first = max(0, min(first_open - rows // 2, len(items) - (rows or 1)))
    lines = [Text.assemble((f"{heading} ", "bold"), (f"{sum(done)} of {len(items)}", "dim"))]
    for item in items[first : first + (rows or 1)]:
        mark, colour, style = _MARKS.get(item.status, ("○ ", "dim", ""))
        lines.append(Text.assemble((mark, colour), single_line(item.text, style)))
    return Text("\n" if rows else "  ").join(lines)


def _count(tokens: int) -> str:
    if tokens < 1000:
        return str(tokens)
    return f"{tokens / 1e3:.3g}k" if tokens < 999_500 else f"{tokens / 1e6:.3g}M"
