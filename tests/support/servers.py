"""Programs from conda-forge that tests run on loopback."""

import random
import socket
import subprocess
from contextlib import contextmanager

from retinue.cli.stack.programs import install


def program(package, name):
    return str(install([package], print) / name)


def free_ports(count):
    """Outside the ranges that local stacks and outgoing connections draw from."""
    found = []
    for port in random.sample(range(10_000, 20_000), 500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                found.append(port)
        if len(found) == count:
            break
    return found


@contextmanager
def running(command, log, **options):
    with (
        log.open("ab") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
