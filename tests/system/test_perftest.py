"""Debian's unmodified perftest."""

import re

import harness


class PerftestCase(harness.TestCase):
    def check(self, program, iterations, *options):
        """Returns the message sizes for which the client printed a result."""
        self.require(program)
        host = self.private_host()
        _, client = host.pair(program, "-F", "-n", iterations, *options)
        sizes = [int(size) for size in re.findall(rf"^ *(\d+) +{iterations} ", client.stdout, re.M)]
        device = host.query("device", "show", "mlx5_0")
        self.assertGreaterEqual(device["counters"]["sent_messages"], iterations * len(sizes))
        self.assertEqual(device["errors"], {})
        return sizes


class Perftest(PerftestCase):
    def check_default(self, verb, bandwidth_size=65536, latency_size=2):
        self.assertEqual(self.check(f"ib_{verb}_bw", 1000), [bandwidth_size])
        self.assertEqual(self.check(f"ib_{verb}_lat", 1000), [latency_size])

    def test_write(self):
        self.check_default("write")

    def test_read(self):
        self.check_default("read")

    def test_send(self):
        self.check_default("send")

    def test_atomic(self):
        self.check_default("atomic", 8, 8)

    def test_on_demand_paging(self):
        self.assertEqual(self.check("ib_write_bw", 1000, "--odp"), [65536])

    def test_xrc_and_dc(self):
        self.remove_xrc_files_afterwards()
        for transport in ("XRC", "DC"):
            with self.subTest(transport):
                self.assertEqual(self.check("ib_write_bw", 1000, "-c", transport), [65536])
