import re
import subprocess
import sys

from retinue.models.scripted import Call
from tests.support.stack import ROOT


def python(stack, tenant, code):
    _, environment = stack.command(tenant=tenant)
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=100
    )


def test_the_readmes_five_lines_stream_an_answer(stack, tenant, client, model):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    model.in_order("A streamed answer.")
    done = python(stack, tenant, code)
    assert (len(code.splitlines()), done.stdout, done.stderr) == (5, "A streamed answer.", "")


def test_the_blocking_client_has_tools_stubs_and_typed_errors(stack, tenant, client, model):
    model.each_turn(Call("add", {"a": 1, "b": 2}), lambda seen: seen.messages[-1].text)
    code = """
from retinue.clients import Client, Tool
from retinue.core.errors import NotFound
with Client() as client:
    result = client.ask("Add.", tools=[Tool("add", "Adds.", lambda a, b: a + b)]).result()
    print(result.text, len(list(client.watch(result.session, until_idle=True))))
    print(client.content.get(client.content.put(b"bytes", "mine").id))
    try:
        list(client.export("absent"))
    except NotFound as error:
        print(error.reason)
"""
    done = python(stack, tenant, code)
    assert (done.stdout, done.stderr) == ("3 7\nb'bytes'\nSESSION_NOT_FOUND\n", "")
