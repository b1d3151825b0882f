"""iWARP's programs on more pairs of cards, and on a network that loses packets or is cut."""

import socket

import network
import programs
import test_iwarp

TCP = "meta l4proto tcp"


class Pairs(network.TestCase):
    def test_cxgb3(self):
        test_iwarp.run_programs(self, *self.two_machines("cxgb3"))

    def test_erdma_with_cxgb3(self):
        machines = self.two_machines("erdma", "cxgb3")
        test_iwarp.run_programs(self, *machines)
        test_iwarp.run_programs(self, *machines[::-1])


class HalfOpen(network.TestCase):
    def test_a_caller_that_never_ends_its_request_is_dropped(self):
        left, right = self.two_machines("erdma")
        left.serve("rping", "-s", "-a", left.ipv4)
        (caller,) = right.sockets(socket.AF_INET, socket.SOCK_STREAM)
        caller.connect((left.ipv4, test_iwarp.RPING_PORT))
        caller.sendall(test_iwarp.REQUEST[:10])
        self.assertEqual(test_iwarp.read_to_end(caller), b"")
        left.wait_for_drops(half_open=1)


class Troubled(network.TestCase):
    def check(self, *rules):
        machines = self.two_machines("erdma", "cxgb3")
        for program in ("rping", *programs.BANDWIDTH):
            with self.subTest(program):
                for machine in machines:
                    machine.send_single_packets()
                    machine.filter_arrivals(*rules)
                if program == "rping":
                    programs.rping(self, *machines, size=65000)
                else:
                    programs.perftest(self, *machines, program, "-R")
                self.assertGreater(sum(machine.counted_arrivals() for machine in machines), 0)

    def test_one_percent_of_packets_dropped(self):
        self.check(f"{TCP} numgen random mod 100 0 counter drop")

    def test_a_partition(self):
        self.check(
            f"{TCP} numgen inc mod 100000000 200 add @recent {{ ip saddr timeout 500ms }}",
            "ip saddr @recent counter drop",
        )
