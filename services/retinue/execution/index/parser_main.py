"""The program that parses: a line `language size` and the source come in, and a line of JSON goes out."""

import json
import resource
import signal
import sys
from contextlib import suppress

from retinue.execution.index.syntax import facts

_MEMORY_BYTES = 2**30


def main(seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # macOS refuses this limit, and so does a system that has set a lower one.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("ready", flush=True)
    while request := sys.stdin.buffer.readline():
        language, size = request.decode().split()
        source = sys.stdin.buffer.read(int(size))
        # The signal ends the process even inside C. It counts CPU time, so a busy machine skips no file.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        print(json.dumps(facts(language, source), separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
