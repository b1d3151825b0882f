"""Measures vrnic beside TCP, and prints medians, ratios and goals."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import programs


@dataclass(frozen=True)
class Case:
    name: str
    unit: str
    measure: Callable[[], float]
    peer: str | None = None
    # The goal is for the ratio to the peer, or with no peer for the figure itself.
    at_least: float | None = None
    at_most: float | None = None

    def goal(self) -> str:
        if self.at_least is not None:
            return f">= {self.at_least:g}"
        return "" if self.at_most is None else f"<= {self.at_most:g}"

    def meets(self, value: float) -> bool:
        return (self.at_least or 0) <= value <= (self.at_most or value)


def bandwidth(program: str) -> Case:
    return Case(program, "GB/s", partial(programs.rdma_bandwidth, program), "iperf3", at_least=3)


def latency(program: str, at_most: float | None) -> Case:
    return Case(program, "us", partial(programs.rdma_latency, program), "sockperf", at_most=at_most)


def write_bandwidth(name: str, model: str, wire: bool, peer: str, at_least: float) -> Case:
    measure = partial(programs.rdma_bandwidth, "ib_write_bw", model, wire)
    return Case(name, "GB/s", measure, peer, at_least)


CASES = [
    Case("iperf3", "GB/s", programs.tcp_bandwidth),
    bandwidth("ib_write_bw"),
    bandwidth("ib_read_bw"),
    bandwidth("ib_send_bw"),
    Case("copied", "GB/s", partial(programs.rdma_bandwidth, "ib_write_bw", copy=True), "iperf3"),
    write_bandwidth("mlx5", "mlx5", wire=False, peer="iperf3", at_least=3),
    *(
        write_bandwidth(model, model, wire=False, peer="mlx5", at_least=0.8)
        for model in ("mlx4", "hns", "erdma", "cxgb3")
    ),
    Case("iperf3_veth", "GB/s", partial(programs.tcp_bandwidth, wire=True)),
    write_bandwidth("rocev2", "mlx5", wire=True, peer="iperf3_veth", at_least=0.35),
    write_bandwidth("iwarp", "erdma", wire=True, peer="iperf3_veth", at_least=0.5),
    Case("sockperf", "us", programs.tcp_latency),
    latency("ib_write_lat", at_most=1),
    latency("ib_send_lat", at_most=1),
    latency("ib_read_lat", at_most=None),
    Case("idle", "% core", programs.idle_load, at_most=1),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these cases, and their peers")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="print every sample")
    arguments = parser.parse_args()
    known = [case.name for case in CASES]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no case is named {', '.join(unknown)}; choose from {', '.join(known)}")
    wanted = set(arguments.names or known)
    for case in reversed(CASES):  # A peer comes earlier, and may have a peer of its own.
        if case.name in wanted and case.peer:
            wanted.add(case.peer)
    cases = [case for case in CASES if case.name in wanted]

    # Each round takes every case, so that a slow spell of the machine falls on all alike.
    samples: dict[str, list[float]] = {case.name: [] for case in cases}
    for _ in range(arguments.rounds):
        for case in cases:
            samples[case.name].append(case.measure())
    medians = {name: statistics.median(values) for name, values in samples.items()}

    lines = [f"{'case':18}{'median':>8} {'':7}{'range':>14}{'ratio':>8}  {'to':13}goal"]
    all_met = True
    for case in cases:
        median, values = medians[case.name], samples[case.name]
        judged = median / medians[case.peer] if case.peer else median
        all_met = all_met and case.meets(judged)
        lines.append(
            f"{case.name:18}{median:8.2f} {case.unit:7}{f'{min(values):.2f}-{max(values):.2f}':>14}"
            f"{f'{judged:.2f}' if case.peer else '':>8}  {case.peer or '':13}{case.goal()}"
            f"{'' if case.meets(judged) else '  MISSED'}".rstrip()
        )
    print(json.dumps(samples) if arguments.json else "\n".join(lines))
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
