"""The program that runs one command and sees to it that none of its processes outlives it.

Standard input is a socket to the service. The launch arrives on it and the exit code goes back; when
the service shuts it down, or dies, the command is killed. Standard output is the command's output.

Every command pays for this program's start, so it runs under `python -I -S` and imports little.
"""

import ctypes
import marshal
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:
    # `signal` only wraps this in enums, and importing `enum` takes several milliseconds.
    import _signal as signal

SERVICE = 0
_PR_SET_CHILD_SUBREAPER = 36
_ADOPTS_ORPHANS = sys.platform == "linux"
_CANNOT_EXECUTE = 126


def main(scratch: str) -> None:
    try:
        with open(SERVICE, "rb", closefd=False) as service:
            arguments, environment = marshal.load(service)
        supervise(arguments, environment)
    finally:
        remove_scratch(scratch)


def supervise(arguments: list[bytes], environment: dict[bytes, bytes]) -> None:
    if _ADOPTS_ORPHANS and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError("the kernel refused to make this process a subreaper")
    signals = _signals_as_pipe()
    command = os.fork()
    if command == 0:
        become_command(arguments, environment)
    try:
        exit_code = _wait(command, signals)
        if exit_code is not None:
            os.write(SERVICE, b"%d\n" % exit_code)
    finally:
        _kill_everything(command)


def become_command(arguments: list[bytes], environment: dict[bytes, bytes]) -> "NoReturn":
    """Runs in the child. What is set up here binds the command and its children, but not the supervisor."""
    try:
        # In a group of its own, `kill 0` in the command spares the supervisor.
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # Python ignores these, and ignoring is inherited.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(arguments[0], arguments, environment)
    except OSError as error:
        os.write(2, f"The shell could not start: {error.strerror}\n".encode())
    finally:
        os._exit(_CANNOT_EXECUTE)


def remove_scratch(folder: str) -> None:
    try:
        os.rmdir(folder)  # noqa: PTH106
    except FileNotFoundError:
        pass
    except OSError:
        # Unlike `shutil.rmtree`, this copes with any depth, and with the read-only folders of build caches.
        script = 'rm -rf -- "$0" || { chmod -R u+rwx -- "$0"; rm -rf -- "$0"; }'
        arguments = ["sh", "-c", f"exec 2>/dev/null; {script}", folder]
        os.waitpid(os.posix_spawn("/bin/sh", arguments, {"PATH": os.defpath}), 0)


def _signals_as_pipe() -> int:
    """Wake up when a child ends, and survive a command's `pkill python`."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reader


def _wait(command: int, signals: int) -> int | None:
    """The command's exit code, or None if the service hangs up first."""
    while SERVICE not in select.select([SERVICE, signals], [], [])[0]:
        os.read(signals, 4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                return os.waitstatus_to_exitcode(ended[1])
    return None


def _kill_everything(command: int) -> None:
    """Each death hands its orphans to this process, so having no children means that nothing is left."""
    _kill(-command)
    try:
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for child, group in _children() if _ADOPTS_ORPHANS else [(command, command)]:
                _kill(child)
                if group != os.getpgrp():
                    _kill(-group)
            os.waitpid(-1, 0)
    except ChildProcessError:
        while not _ADOPTS_ORPHANS and _kill(-command):
            select.select([], [], [], 0.01)


def _children() -> list[tuple[int, int]]:
    """Process and group ids. Not every kernel has `/proc/self/task/*/children`."""
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as status:  # noqa: PTH123
                _state, parent, group, *_ = status.read().rpartition(b")")[2].split()
        except (OSError, ValueError):
            continue
        if int(parent) == os.getpid():
            children.append((int(name), int(group)))
    return children


def _kill(target: int) -> bool:
    try:
        os.kill(target, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    main(sys.argv[1])
    # The service waits for this exit, and there is nothing for the interpreter to tidy up.
    os._exit(0)
