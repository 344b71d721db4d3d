"""Run the embedded store until interrupted, then sum up its requests."""

import argparse
import asyncio
import shlex
import signal
import socket
import sys
import tempfile
from pathlib import Path

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.base.parsing import parse_value
from gcsperf.declarations import catalog
from gcsperf.declarations.client import Target, environment_for
from gcsperf.report import traces
from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.costs import CostModel
from gcsperf.service.network import network_name
from gcsperf.store import faults
from gcsperf.studies import sources
from gcsperf.tracing import order, shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="it has no authentication")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--bucket", action="append", default=[], help="a bucket to start with")
    parser.add_argument(
        "--perf-bucket-type",
        dest="bucket_type",
        choices=BUCKET_TYPES,
        default="flat",
    )
    sources.add_argument(parser)
    parser.add_argument("--network", default="none", help="shaping outside a run's own rounds")
    parser.add_argument("--faults", default="0", metavar="SHARE", help="of requests, such as 5%%")
    parser.add_argument("--fault-kinds", default=",".join(faults.KINDS), help="or any status")
    parser.add_argument("--seed", type=int, default=0, help="for the faults")


def main(arguments: argparse.Namespace) -> int:
    # Imported here, so that the offline commands do not wait for a web server to load.
    from gcsperf.measure.backends.filling import MOST_CHECKSUMMED
    from gcsperf.simulation.clock.loop import Loop
    from gcsperf.simulation.server import Server
    from gcsperf.store.buckets import Buckets
    from gcsperf.store.content import Content
    from gcsperf.store.recorder import Recorder

    kind = BUCKET_TYPES[arguments.bucket_type]
    buckets = Buckets(kind)
    for text in dict.fromkeys(arguments.bucket):
        buckets.create(parse_value(parsing.location, text, "--bucket").bucket)
    for folder, files in map(sources.parse, arguments.sources):
        if folder.bucket not in buckets.by_name:
            buckets.create(folder.bucket)
        for name, file in files.items():
            content = Content.of_file(file.path, file.size, file.size <= MOST_CHECKSUMMED)
            buckets.put(folder.bucket, folder.folder + name, content, {})
    network = parse_value(network_name, arguments.network, "--network")
    server = Server(buckets, None, CostModel.of(network, kind), _faults(arguments), Recorder())
    try:
        listener = socket.create_server((arguments.host, arguments.port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen there ({error}); choose another --port") from None

    async def serve_until_interrupted(folder: Path) -> None:
        is_interrupted = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, is_interrupted.set)
        async with server.listening(listener):
            url = f"http://{arguments.host}:{listener.getsockname()[1]}"
            print(url, flush=True)
            clients = catalog.load().clients.values()
            variables = environment_for(clients, Target(url, is_local=True, folder=folder), "local")
            exports = (f"export {name}={shlex.quote(each)}" for name, each in variables.items())
            print("to point clients at it:", *exports, sep="\n  ", file=sys.stderr)
            await is_interrupted.wait()

    with (
        tempfile.TemporaryDirectory(prefix="gcsperf-") as scratch,
        asyncio.Runner(loop_factory=Loop) as runner,
    ):
        runner.run(serve_until_interrupted(Path(scratch)))
    trace = server.service.between_blocks.trace()
    trace.bucket_type = kind.name
    if network == "none":
        trace = order.as_modelled(trace, kind.network, "`gcsperf trace` is exact")
    else:
        trace = order.as_measured(trace)
    print(*traces.summary(trace, shape.whole(trace)), sep="\n", file=sys.stderr)
    return 0


def _faults(arguments: argparse.Namespace) -> faults.RandomFaults:
    rate = 0.0
    if arguments.faults != "0":
        rate = parse_value(parsing.threshold, arguments.faults, "--faults")
    valid = parsing.choice(*faults.KINDS, "401", "403", "408", "500", "502", "504")
    kinds = [parse_value(valid, kind, "--fault-kinds") for kind in arguments.fault_kinds.split(",")]
    return faults.RandomFaults(rate, arguments.seed, tuple(kinds))
