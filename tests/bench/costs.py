"""Measures what the daemon takes: processor time and memory, when idle and for many QPs."""

import contextlib
import json
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hosts import PATIENCE, PROGRAMS, VRNIC, Host, local

CROWD = 10_000
# Enough of them that a cost which comes only now and then is in the mean.
SMALL_CROWDS = 10
TIMED_QPS_EACH = 500

# Has bench_crowd take a step some times, and returns the mean microseconds.
Crowd = Callable[[str, int], float]


@contextlib.contextmanager
def crowd_on(host: Host) -> Iterator[Crowd]:
    command, pipe = host.inside([str(PROGRAMS / "bench_crowd")]), subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=host.environment, text=True
    ) as program:

        def take(step: str, count: int) -> float:
            assert program.stdout is not None
            print(step, count, file=program.stdin, flush=True)
            return float(program.stdout.readline())

        try:
            yield take
        finally:
            program.kill()


def processes(host: Host) -> list[Path]:
    """The folders in /proc of the daemon and of its agent."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
        probe.connect(f"{host.environment['VRNIC_RUNTIME_DIR']}/attach.sock")
        daemon = Path(f"/proc/{probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)}")
    children = "".join(of_threads(daemon, "children")).split()
    return [daemon, *(Path("/proc", child) for child in children)]


def of_threads(process: Path, name: str) -> Iterator[str]:
    for thread in (process / "task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield (thread / name).read_text()


def seconds_used(host: Host) -> float:
    times = (text.split()[0] for each in processes(host) for text in of_threads(each, "schedstat"))
    return sum(map(int, times)) / 1e9


def bytes_resident(host: Host, field: str) -> int:
    statuses = "".join((each / "status").read_text() for each in processes(host))
    return 1024 * sum(map(int, re.findall(rf"^{field}:\s+(\d+) kB", statuses, re.M)))


def await_traffic(host: Host, least_bytes: int) -> None:
    def received() -> int:
        device = json.loads(host.output_of(VRNIC, "device", "list", "--json"))[0]
        return int(device["counters"]["received_bytes"])

    deadline = time.monotonic() + PATIENCE
    while received() < least_bytes:
        if time.monotonic() > deadline:
            raise TimeoutError("the stream did not start")


def idle() -> Sequence[float]:
    """Percent of a core, and MB resident, with 128 connected QPs."""
    seconds = 2
    with local().with_daemon() as host, crowd_on(host) as take:
        take("add", 127)
        time.sleep(0.5)
        before = seconds_used(host)
        time.sleep(seconds)
        return 100 * (seconds_used(host) - before) / seconds, bytes_resident(host, "VmRSS") / 1e6


def scale() -> Sequence[float]:
    """The microseconds to make a QP and to WRITE, among few and among many; and KB for each QP.

    Two daemons take short turns, so that a slow spell of the machine falls on both alike.
    """
    with local().with_daemon() as large, crowd_on(large) as many:
        many("add", 100)
        before = bytes_resident(large, "RssAnon")
        many("add", CROWD - 100)
        each = (bytes_resident(large, "RssAnon") - before) / (CROWD - 100)
        with local().with_daemon() as small, crowd_on(small) as few:
            writes = [(few("write", 20_000), many("write", 20_000)) for _ in range(15)]
        makes = []
        # Each has a new daemon: one that reused its heap would be spared the page faults.
        for _ in range(SMALL_CROWDS):
            with local().with_daemon() as small, crowd_on(small) as few:
                few("add", 100)
                makes += [(few("add", 10), many("add", 10)) for _ in range(TIMED_QPS_EACH // 10)]
        making = [statistics.fmean(times) for times in zip(*makes)]
        writing = [statistics.median(times) for times in zip(*writes)]
        return *making, *writing, each / 1e3
