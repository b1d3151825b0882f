"""RoCEv2's reliable programs on a network that loses packets, or is cut."""

import network
import programs

ROCE = "udp dport 4791"
NTH = "numgen inc mod 100000000"  # Counts the packets that reach it, from 0.
ONE_IN_A_HUNDRED = "numgen random mod 100 0"


class Troubled(network.TestCase):
    def setUp(self):
        super().setUp()
        self.server, self.client = self.machines = self.two_machines()
        for machine in self.machines:
            machine.send_single_packets()

    def total(self, counter):
        return sum(machine.device()["counters"][counter] for machine in self.machines)

    def check_recovery(self, rules, run):
        before = self.total("retransmissions")
        for machine, own in zip(self.machines, rules):
            machine.filter_arrivals(*own)
        run()
        self.assertGreater(sum(machine.counted_arrivals() for machine in self.machines), 0)
        self.assertGreater(self.total("retransmissions"), before)


class Loss(Troubled):
    def check(self, run, among_first=None):
        """A program that ends without a word to its peer cannot afford to lose its last ACK."""
        limit = f"{NTH} < {among_first}" if among_first else ""
        self.check_recovery([[f"{ROCE} {limit} {ONE_IN_A_HUNDRED} counter drop"]] * 2, run)

    def test_rping(self):
        self.check(lambda: programs.rping(self, *self.machines, count=16, size=65000), 900)

    def test_pingpong(self):
        self.check(
            lambda: programs.pingpong(self, *self.machines, "rc", "-s", 65536, count=16), 900
        )

    def test_perftest(self):
        for program in programs.BANDWIDTH:
            with self.subTest(program):
                self.check(lambda: programs.perftest(self, *self.machines, program))
        self.check(lambda: programs.perftest(self, *self.machines, "ib_atomic_bw", count=1000))


class Partition(Troubled):
    def cut(self, after_packets, duration):
        """The kernel ends it, so that its length does not depend on how busy the machine is."""
        return (
            f"{ROCE} {NTH} {after_packets} add @recent {{ ip saddr timeout {duration} }}",
            "ip saddr @recent counter drop",
        )

    def check(self, run):
        self.check_recovery([self.cut(40, "200ms"), self.cut(10, "200ms")], run)

    def test_rping(self):
        self.check(lambda: programs.rping(self, *self.machines))

    def test_pingpong(self):
        self.check(lambda: programs.pingpong(self, *self.machines, "rc"))

    def test_perftest(self):
        for program in (*programs.BANDWIDTH, "ib_atomic_bw"):
            with self.subTest(program):
                self.check(lambda: programs.perftest(self, *self.machines, program, count=200))

    def test_one_that_outlasts_the_retries_fails_the_request(self):
        self.server.filter_arrivals(*self.cut(0, "1h"))
        _, client = programs.start_pingpong(*self.machines, "rc", 1)
        self.assertIn("retry counter exceeded", client.finish(status=None).stderr)
        self.assertEqual(self.total("ack_timeouts"), 8)
