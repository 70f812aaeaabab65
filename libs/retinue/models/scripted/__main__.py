"""A stand-in for installations that have no model: python -m retinue.models.scripted HOST PORT"""

import re
import signal
import sys

from retinue.models.scripted import Call, Say, ScriptedServer, Seen


def script(seen: Seen) -> Say:
    """Run the command that a message gives in backticks. Answer any other with what was recalled."""
    # Notes, summaries and distillations are asked for with no tools, and the last must be JSON.
    if not seen.tools:
        return Say("{}")
    last = seen.messages[-1]
    if last.role == "tool":
        return Say(last.text)
    blocks, _, said = last.text.rpartition(">\n\n")
    if command := re.search(r"`([^`]+)`", said):
        return Say(calls=[Call("shell", {"command": command[1]})])
    recalled = re.findall(r"<memory_recall\b[^>]*>\n(.*?)\n</memory_recall", blocks, re.S)
    return Say("\n".join(["I am the scripted model.", *recalled]))


if __name__ == "__main__":
    host, port = sys.argv[1:]
    with ScriptedServer(script, host=host, port=int(port)):
        signal.pause()
