"""Runs the programs that are measured, and reads their figures."""

import contextlib
import json
import re
import signal
import socket
import time
from pathlib import Path

from hosts import PATIENCE, VRNIC, Host, ends, free_port, rdma_ends


def tcp_bandwidth(wire: bool = False) -> float:
    """In GB/s."""
    port = free_port()
    with ends(wire) as (server, client):
        with server.running("iperf3", "--server", "--one-off", "-B", server.address, "-p", port):
            server.await_listener(port)
            report = client.output_of("iperf3", "-c", server.address, "-p", port, "-t2", "--json")
    return float(json.loads(report)["end"]["sum_received"]["bits_per_second"]) / 8e9


def tcp_latency() -> float:
    """The median one-way time, in microseconds."""
    host, port = Host(), free_port()
    address = ["--tcp", "--ip", host.address, "--port", port]
    with host.running("sockperf", "server", *address):
        host.await_listener(port)
        report = host.output_of("sockperf", "ping-pong", *address, "--msg-size=64", "--time=2")
    return float(re.findall(r"percentile 50\.000 = +([\d.]+)", report)[0])


def perftest(
    program: str, *options: str, model: str | None = None, wire: bool = False, copy: bool = False
) -> list[float]:
    """The columns of the client's result."""
    port = free_port()
    command = [program, "--CPU-freq", f"--port={port}", *options]
    # iWARP connects only through rdma_cm, and then perftest's server spins on a core as it waits.
    # So wherever models are compared, all connect that way.
    if model:
        command.append("--rdma_cm")
    if copy:
        command[:0] = ["env", "VRNIC_MEMORY=copy"]
    with rdma_ends(model or "mlx5", wire) as (server, client), server.running(*command) as serving:
        if model:
            time.sleep(1)
        else:
            server.await_listener(port)
        report = client.output_of(*command, server.address)
        serving.wait(PATIENCE)
    return [float(column) for column in re.findall(r"^ *\d[\d.\s]+$", report, re.M)[-1].split()]


def rdma_bandwidth(
    program: str, model: str | None = None, wire: bool = False, copy: bool = False
) -> float:
    """With 64 KiB messages, in GB/s."""
    iterations = 40_000 if wire or copy else 200_000
    options = ["--size=65536", f"--iters={iterations}", "--noPeak", "--report_gbits"]
    return perftest(program, *options, model=model, wire=wire, copy=copy)[3] / 8


def rdma_latency(program: str) -> float:
    """The median, in microseconds: one way, or there and back for a READ."""
    return perftest(program, "--iters=50000")[4]


def daemon_seconds(host: Host) -> float:
    """The processor time that the daemon and its agent have used."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
        probe.connect(f"{host.environment['VRNIC_RUNTIME_DIR']}/attach.sock")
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
    with Host().with_daemon() as host, host.running(*command) as server:
        host.await_listener(port)
        with host.running(*command, host.address) as client:
            deadline = time.monotonic() + PATIENCE
            while connected_qps(host) < 2 * qps:
                if time.monotonic() > deadline:
                    raise TimeoutError("the QPs did not connect")
            time.sleep(1)
            client.send_signal(signal.SIGSTOP)
            time.sleep(1)
            before = daemon_seconds(host)
            time.sleep(seconds)
            load = 100 * (daemon_seconds(host) - before) / seconds
            server.kill()
            return load


def connected_qps(host: Host) -> int:
    qps = json.loads(host.output_of(VRNIC, "qp", "list", "--json"))
    return sum(qp["state"] in ("rtr", "rts") for qp in qps)
