"""Runs the programs that are measured, always on loopback, and reads their figures."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

VRNIC = Path(__file__).resolve().parents[2] / "build/bin/vrnic"
PATIENCE = 60  # Seconds.
LOOPBACK = "127.0.0.1"

Environment = dict[str, str]


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return str(probe.getsockname()[1])


def await_listener(port: str) -> None:
    """Looks without connecting, since most of these servers accept only once."""
    listening = re.compile(rf":{int(port):04X} [0:]+ 0A ")
    deadline = time.monotonic() + PATIENCE
    while not any(listening.search(table.read_text()) for table in Path("/proc/net").glob("tcp*")):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing listened on port {port}")
        time.sleep(0.01)


@contextlib.contextmanager
def running(
    command: Sequence[str], environment: Environment | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(command: Sequence[str], environment: Environment | None = None) -> str:
    return subprocess.check_output(command, env=environment, text=True, timeout=PATIENCE)


@contextlib.contextmanager
def private_daemon(*options: str) -> Iterator[Environment]:
    """The environment of a command under `vrnic run --private`."""
    command = [str(VRNIC), "run", "--private", *options, "--", "sh", "-c", "env -0; echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout is not None
        listing = b""
        while not listing.endswith(b"\0\n"):
            line = holder.stdout.readline()
            if not line:
                raise RuntimeError("`vrnic run` failed")
            listing += line
        entries = (os.fsdecode(entry).partition("=") for entry in listing.split(b"\0")[:-1])
        yield {name: value for name, _, value in entries}


def tcp_bandwidth() -> float:
    """In GB/s."""
    port = free_port()
    with running(["iperf3", "--server", "--one-off", "--bind", LOOPBACK, "--port", port]):
        await_listener(port)
        report = output_of(["iperf3", "--client", LOOPBACK, "--port", port, "--time", "2", "--json"])
    return float(json.loads(report)["end"]["sum_received"]["bits_per_second"]) / 8e9


def tcp_latency() -> float:
    """The median one-way time, in microseconds."""
    port = free_port()
    address = ["--tcp", "--ip", LOOPBACK, "--port", port]
    with running(["sockperf", "server", *address]):
        await_listener(port)
        report = output_of(["sockperf", "ping-pong", *address, "--msg-size", "64", "--time", "2"])
    return float(re.findall(r"percentile 50\.000 = +([\d.]+)", report)[0])


def perftest(program: str, *options: str, memory: str | None = None) -> list[float]:
    """The columns of the client's result."""
    port = free_port()
    command = [program, "--CPU-freq", f"--port={port}", *options]
    with private_daemon() as environment:
        if memory is not None:
            environment["VRNIC_MEMORY"] = memory
        with running(command, environment) as server:
            await_listener(port)
            report = output_of([*command, LOOPBACK], environment)
            server.wait(PATIENCE)
    return [float(column) for column in re.findall(r"^ *\d[\d.\s]+$", report, re.M)[-1].split()]


def rdma_bandwidth(program: str, memory: str | None = None) -> float:
    """With 64 KiB messages, in GB/s."""
    iterations = 200_000 if memory is None else 20_000
    options = ["--size=65536", f"--iters={iterations}", "--noPeak", "--report_gbits"]
    return perftest(program, *options, memory=memory)[3] / 8


def rdma_latency(program: str) -> float:
    """The median, in microseconds: one way, or there and back for a READ."""
    return perftest(program, "--iters=50000")[4]


def daemon_seconds(environment: Environment) -> float:
    """The processor time that the daemon and its agent have used."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
        probe.connect(f"{environment['VRNIC_RUNTIME_DIR']}/attach.sock")
        threads = list(
            Path(f"/proc/{probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)}/task").iterdir()
        )
    nanoseconds = 0
    for thread in threads:
        with contextlib.suppress(FileNotFoundError):
            nanoseconds += int((thread / "schedstat").read_text().split()[0])
            for child in (thread / "children").read_text().split():
                threads += Path(f"/proc/{child}/task").iterdir()
    return nanoseconds / 1e9


def idle_load() -> float:
    """In percent of a core, with 128 connected QPs that have gone quiet."""
    seconds, qps = 5, 64
    port = free_port()
    command = ["ib_write_bw", "--CPU-freq", f"--port={port}", f"--qp={qps}", "--run_infinitely"]
    with private_daemon() as environment, running(command, environment) as server:
        await_listener(port)
        with running([*command, LOOPBACK], environment) as client:
            deadline = time.monotonic() + PATIENCE
            while connected_qps(environment) < 2 * qps:
                if time.monotonic() > deadline:
                    raise TimeoutError("the QPs did not connect")
            time.sleep(1)
            client.send_signal(signal.SIGSTOP)
            time.sleep(1)
            before = daemon_seconds(environment)
            time.sleep(seconds)
            load = 100 * (daemon_seconds(environment) - before) / seconds
            server.kill()
            return load


def connected_qps(environment: Environment) -> int:
    qps = json.loads(output_of([str(VRNIC), "qp", "list", "--json"], environment))
    return sum(qp["state"] in ("rtr", "rts") for qp in qps)
