"""Run the embedded store for --perf-endpoint until interrupted, then sum up its requests."""

import argparse
import socket
import sys

from gcsperf import parsing
from gcsperf.errors import UsageError
from gcsperf.network import Network, parse_network
from gcsperf.parsing import parse_value
from gcsperf.report import traces
from gcsperf.store import faults
from gcsperf.tracing import order, shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="it has no authentication")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--bucket", action="append", default=[], help="a bucket to start with")
    parser.add_argument("--network", default="none", help="shaping outside a run's own rounds")
    parser.add_argument("--faults", default="0", metavar="SHARE", help="of requests, such as 5%%")
    parser.add_argument("--fault-kinds", default=",".join(faults.KINDS), help="or any status")
    parser.add_argument("--seed", type=int, default=0, help="for the faults")


def main(arguments: argparse.Namespace) -> int:
    # Here, so that the offline commands do not wait for a web server to load.
    from aiohttp import web

    from gcsperf.store.loop import Loop
    from gcsperf.store.objects import Buckets
    from gcsperf.store.recorder import Recorder
    from gcsperf.store.server import make_app

    rate = 0.0
    if arguments.faults != "0":
        rate = parse_value(parsing.threshold, arguments.faults, "--faults")
    valid = parsing.choice(*faults.KINDS, "401", "403", "408", "500", "502", "504")
    kinds = [parse_value(valid, kind, "--fault-kinds") for kind in arguments.fault_kinds.split(",")]
    names = (parse_value(parsing.location, text, "--bucket").bucket for text in arguments.bucket)
    buckets = Buckets()
    for name in names:
        buckets.create(name)
    network, recorder = parse_value(parse_network, arguments.network, "--network"), Recorder()
    app = make_app(
        buckets=buckets,
        network=network,
        recorder=recorder,
        faults=faults.Faults(rate, arguments.seed, tuple(kinds)),
    )
    try:
        listener = socket.create_server((arguments.host, arguments.port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen there ({error}); choose another --port") from None
    print(f"http://{arguments.host}:{listener.getsockname()[1]}", flush=True)
    web.run_app(
        app,
        sock=listener,
        backlog=1024,
        print=None,
        access_log=None,
        shutdown_timeout=1,
        loop=Loop(),
    )
    if network == Network():
        trace = order.as_modelled(recorder.trace(), "gcs", "`gcsperf trace` is exact")
    else:
        trace = order.as_measured(recorder.trace())
    print(*traces.summary(trace, shape.whole(trace)), sep="\n", file=sys.stderr)
    return 0
