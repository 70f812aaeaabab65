"""A second gateway for a running stack, which a test can kill while the stack's turns go on."""

import subprocess

from retinue.cli.stack.launches import is_serving
from tests.support.servers import free_ports
from tests.support.waiting import eventually


class Gateway:
    """It is at `url` each time that it is started. In an async test, start it with `asyncio.to_thread`."""

    def __init__(self, stack, log, **environment):
        self._health, listen = (f"127.0.0.1:{port}" for port in free_ports(2))
        self.url, self.log = f"http://{listen}", log
        services = {"sessions": stack.endpoints["grpc"]} | {
            role: stack.endpoints[role] for role in ("content", "execution", "memory", "contacts")
        }
        self._command, self._environment = stack.command(
            "serve",
            "gateway",
            RETINUE_AUTH__USE_HOME_KEYS="true",
            RETINUE_SERVER__LISTEN=self._health,
            RETINUE_GATEWAY__LISTEN=listen,
            **{f"RETINUE_SERVICES__{role.upper()}": address for role, address in services.items()},
            **environment,
        )

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Returns once it serves."""
        with self.log.open("ab") as output:
            self._process = subprocess.Popen(
                self._command, env=self._environment, stdout=output, stderr=output, cwd="/"
            )
        eventually(lambda: self._process.poll() is not None or is_serving(self._health, ""))
        assert self._process.poll() is None, self.log.read_text()

    def kill(self):
        """As a crash does: open connections are cut."""
        self._process.kill()
        self._process.wait()

    def stop(self):
        """As a deployment does: open calls are cancelled once the time for draining is up."""
        self._process.terminate()
        self._process.wait()

    def restart(self):
        self.kill()
        self.start()
