"""rping against Linux's Soft-RoCE and Soft-iWARP."""

import linux
import programs


class Rping(linux.TestCase):
    def test_rxe(self):
        self.connect("rxe", "mlx5")
        self.both_ways(programs.rping, count=10)
        self.assertNotIn("bad_icrc", self.vrnic.device()["drops"])

    def test_siw(self):
        self.connect("siw", "erdma")
        self.both_ways(programs.rping, count=10)
