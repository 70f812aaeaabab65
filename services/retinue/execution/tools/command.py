"""The service's side of one supervised command: starting it, hearing from it and ending it."""

import asyncio
import codecs
import marshal
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil

from retinue.execution.domain.excerpts import HeadAndTail
from retinue.execution.tools import supervisor

_LARGEST_PIPE = 1 << 20
_INTERPRETER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class Command:
    def __init__(self, control: socket.socket, pipe: int, launch: bytes, characters: int) -> None:
        self.exit_code: int | None = None
        """Negative for a signal. Stays None if the supervisor killed the command, or died."""
        self.supervision = asyncio.create_task(self._converse(control, launch))
        """Done when the supervisor has exited."""
        self._pipe = pipe
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._output = HeadAndTail(characters)
        os.set_blocking(pipe, False)
        asyncio.get_running_loop().add_reader(pipe, self._read)

    def final_output(self, *notes: str) -> str:
        """Everything written up to now. One read empties the pipe; a loop could chase a writer for ever."""
        self._read()
        self._output.add(self._decoder.decode(b"", final=True))
        return self._output.text(*notes)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._pipe, _LARGEST_PIPE):
                self._output.add(self._decoder.decode(chunk))
            else:
                asyncio.get_running_loop().remove_reader(self._pipe)

    async def _converse(self, control: socket.socket, launch: bytes) -> None:
        loop = asyncio.get_running_loop()
        with suppress(ConnectionError):
            await loop.sock_sendall(control, launch)
            while report := await loop.sock_recv(control, 64):
                self.exit_code = int(report)


@asynccontextmanager
async def supervised(
    arguments: Sequence[str], environment: Mapping[str, str], workspace: Path, characters: int
) -> AsyncIterator[Command]:
    """Run a command with a private HOME and TMPDIR. Leaving kills its processes and waits for their end."""
    async with AsyncExitStack() as stack:
        scratch = await asyncio.to_thread(_make_scratch, workspace)
        stack.push_async_callback(asyncio.to_thread, supervisor.remove_scratch, scratch)
        launch = _launch(arguments, {**environment, "HOME": scratch, "TMPDIR": scratch})
        control, their_control = socket.socketpair()
        stack.enter_context(control).setblocking(False)
        with their_control:
            pipe, their_pipe = os.pipe()
            stack.callback(os.close, pipe)
            try:
                process = await _start_supervisor(scratch, workspace, their_control, their_pipe)
            finally:
                os.close(their_pipe)
        command = Command(control, pipe, launch, characters)
        stack.callback(asyncio.get_running_loop().remove_reader, pipe)
        stack.push_async_callback(_end, process, control, command)
        yield command


def _make_scratch(workspace: Path) -> str:
    usual = Path(tempfile.gettempdir()).resolve()
    parent = "/var/tmp" if usual.is_relative_to(workspace.resolve()) else usual
    return tempfile.mkdtemp(prefix="retinue-shell-", dir=parent)


def _launch(arguments: Sequence[str], environment: Mapping[str, str]) -> bytes:
    """Sent over the socket: in the supervisor's own arguments, a command's `pkill -f` would match it."""
    variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
    return marshal.dumps(([argument.encode() for argument in arguments], variables))


async def _start_supervisor(
    scratch: str, workspace: Path, control: socket.socket, pipe: int
) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-S", supervisor.__file__, scratch),
        stdin=control.fileno(),
        stdout=pipe,
        stderr=pipe,
        cwd=workspace,
        env={name: os.environ[name] for name in _INTERPRETER_VARIABLES if name in os.environ},
        # A signal to the service's group must leave the supervisor alive to clean up.
        start_new_session=True,
    )


async def _end(process: asyncio.subprocess.Process, control: socket.socket, command: Command) -> None:
    if not command.supervision.done():
        with suppress(OSError):
            control.shutdown(socket.SHUT_WR)
            # In case the command has stopped its parent.
            os.kill(process.pid, signal.SIGCONT)
    await command.supervision
    if await process.wait() != 0:
        await asyncio.to_thread(_kill_session, process.pid)


def _kill_session(session: int) -> None:
    """With the supervisor dead, its session is all that still marks the command's processes."""
    while members := [pid for pid in psutil.pids() if _lives_in(pid, session)]:
        for pid in members:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _lives_in(pid: int, session: int) -> bool:
    try:
        return os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
