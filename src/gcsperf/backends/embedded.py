"""Our own store, in its own process, on a free loopback port."""

import socket
import subprocess
import sys
from collections.abc import Iterable

from gcsperf.backends.admin import Admin
from gcsperf.clients import environment
from gcsperf.parsing import Location
from gcsperf.settings import Network
from gcsperf.store import CONTROL


class Embedded:
    def __init__(self, network: Network, other_buckets: Iterable[str] = ()) -> None:
        self.root = Location("gcsperf", "run")
        self._network = network
        # Bound here, so that the port is known at once and nobody else can take it.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "gcsperf.store.server", str(listener.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C must leave it up for the clean-up.
            )
            self.admin = Admin(f"http://127.0.0.1:{listener.getsockname()[1]}")
        self.environment = environment.for_local_store(self.admin.endpoint)
        for bucket in {self.root.bucket, *other_buckets}:
            self.admin.call("POST", "/storage/v1/b", json={"name": bucket})

    def start_counting(self) -> None:
        self.admin.call("POST", f"{CONTROL}/start", params={"network": str(self._network)})

    def stop_counting(self) -> dict[str, int]:
        return dict(self.admin.call("POST", f"{CONTROL}/stop").json())

    def remove(self, folder: Location) -> None:
        self.admin.remove(folder)

    def close(self) -> None:
        self.admin.close()
        self._process.kill()
        self._process.communicate()
