"""Two hosts for a test: on loopback, or in network namespaces joined by a veth pair."""

import contextlib
import os
import socket
import subprocess
import sys
import uuid

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Hosts:
    def __init__(self, folder, stack, namespaces=None):
        self.folder, self._stack, self._namespaces = folder, stack, namespaces
        self.address, self.port = "10.77.0.1" if namespaces else "127.0.0.1", free_port()
        serve = ["-m", "gcsperf", "serve", f"--host={self.address}", "--bucket=shared"]
        self.endpoint = self.start(0, serve).stdout.readline().strip()

    def on(self, host):
        return ["ip", "netns", "exec", self._namespaces[host]] if self._namespaces else []

    def start(self, host, arguments, **variables):
        process = subprocess.Popen(
            [*self.on(host), sys.executable, *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def jobset(self, host, *arguments, module=("pytest",), **variables):
        launch = {"COORDINATOR_ADDRESS": f"{self.address}:{self.port}", "NODE_RANK": str(host)}
        launch |= {"NUM_NODES": "2", "NUM_DEVICES": "1"}
        command = ["-m", *module, f"--perf-endpoint={self.endpoint}", *arguments]
        return self.start(host, command, **launch | variables)

    def torchrun(self, host, *arguments, module):
        launch = ["-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={host}"]
        launch += [f"--master-addr={self.address}", f"--master-port={self.port}"]
        command = ["-m", *module, f"--perf-endpoint={self.endpoint}", *arguments]
        return self.start(host, [*launch, *command])

    def slow_down(self, host, rate):
        shape = ["tc", "qdisc", "add", "dev", "link", "root", "tbf", "rate", rate]
        subprocess.run([*self.on(host), *shape, "burst", "64kb", "latency", "400ms"], check=True)


@contextlib.contextmanager
def namespaces():
    def ip(words):
        subprocess.run(["ip", *words.split()], check=True, capture_output=True)

    first, second = names = [f"gcsperf-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip(f"netns add {name}")
                stack.callback(ip, f"netns delete {name}")
            ip(f"link add name link netns {first} type veth peer name link netns {second}")
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs root and iproute2, for network namespaces")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.77.0.{number}/24 dev link")
            ip(f"-n {name} link set dev link up")
            ip(f"-n {name} link set dev lo up")
        yield names


def endings(*processes):
    """Each one's exit code and output."""
    outputs = [process.communicate(timeout=600)[0] for process in processes]
    print(*outputs, sep="\n" + "-" * 100 + "\n")
    return [process.returncode for process in processes], outputs
