"""Puts fake-gcs-server, in a container or at `--perf-endpoint`, behind the embedded front."""

import contextlib
from collections.abc import Iterable, Iterator

from gcsperf.base.errors import StoreError, UsageError
from gcsperf.declarations.client import Client
from gcsperf.declarations.options import Options
from gcsperf.measure.backends.admin import Admin
from gcsperf.measure.backends.embedded import Embedded
from gcsperf.measure.backends.lease import SharedRun

IMAGE = "fsouza/fake-gcs-server:1.54.0"
PORT = 4443
_ELSE = "or use --perf-backend=embedded, which needs none"


class FakeGcs(Embedded):
    """Implements Backend with its objects in fake-gcs-server."""

    def __init__(
        self,
        options: Options,
        clients: Iterable[Client],
        other_buckets: Iterable[str],
        shared_run: SharedRun | None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            upstream = options.endpoint or stack.enter_context(container())
            wait_until_up(upstream)
            super().__init__(options, clients, other_buckets, shared_run, upstream)
            self._container = stack.pop_all()

    def close(self) -> list[str]:
        with self._container:
            return super().close()


def wait_until_up(url: str) -> None:
    try:
        with contextlib.closing(Admin(url)) as admin:
            admin.call("GET", "/storage/v1/b", allow=(404, 405))
    except StoreError as error:
        raise UsageError(f"{error}; is fake-gcs-server there, with -scheme http?") from None


@contextlib.contextmanager
def container() -> Iterator[str]:
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.docker_client import DockerClient

    try:
        engine = DockerClient(timeout=10)
        engine.client.ping()
    except Exception:
        raise UsageError(f"fake-gcs needs a container engine; start Docker, {_ELSE}") from None
    server = DockerContainer(IMAGE).with_command(f"-scheme http -port {PORT} -backend memory")
    # It has no authentication, so it stays on loopback unless the engine is elsewhere.
    is_local = engine.host() in ("localhost", "127.0.0.1")
    server.ports[PORT] = ("127.0.0.1", None) if is_local else None
    with contextlib.ExitStack() as stack:
        stack.callback(server.stop)
        try:
            server.start()
            host = "127.0.0.1" if is_local else server.get_container_host_ip()
            url = f"http://{host}:{server.get_exposed_port(PORT)}"
        except Exception as error:
            cause = " ".join(str(error).split())[:200]
            raise UsageError(f"{IMAGE} did not start ({cause}); pull it, {_ELSE}") from None
        yield url
