"""The kinds of record that open a wait."""

APPROVAL, QUESTION, CLIENT_TOOL = "approval_asked", "question_asked", "client_tool_called"
# Each kind, and what error messages call it.
WAIT_KINDS = {APPROVAL: "approval", QUESTION: "question", CLIENT_TOOL: "client tool call"}
