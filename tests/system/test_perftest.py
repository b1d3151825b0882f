"""Debian's unmodified perftest."""

import re

import harness


class Perftest(harness.TestCase):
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

    def test_on_demand_paging(self):
        self.assertEqual(self.check("ib_write_bw", 1000, "--odp"), [65536])

    def test_xrc_and_dc(self):
        self.remove_xrc_files_afterwards()
        for transport in ("XRC", "DC"):
            with self.subTest(transport):
                self.assertEqual(self.check("ib_write_bw", 1000, "-c", transport), [65536])


def add_perftest_cases(program, default_size, has_all_sizes):
    def default(self):
        self.assertEqual(self.check(program, 1000), [default_size])

    def all_sizes(self):
        self.assertEqual(self.check(program, 10, "-a"), [2**n for n in range(1, 24)])

    setattr(Perftest, f"test_{program}", default)
    if has_all_sizes:
        setattr(Perftest, f"test_{program}_all_sizes", all_sizes)


for verb in ("write", "read", "send"):
    add_perftest_cases(f"ib_{verb}_bw", 65536, has_all_sizes=True)
    add_perftest_cases(f"ib_{verb}_lat", 2, has_all_sizes=True)
add_perftest_cases("ib_atomic_bw", 8, has_all_sizes=False)
add_perftest_cases("ib_atomic_lat", 8, has_all_sizes=False)
