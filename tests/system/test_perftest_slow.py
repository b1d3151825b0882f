"""perftest at every message size. It measures the processor's clock anew for each."""

from test_perftest import PerftestCase


class AllSizes(PerftestCase):
    def test_every_program_that_has_sizes(self):
        for verb in ("write", "read", "send"):
            for program in (f"ib_{verb}_bw", f"ib_{verb}_lat"):
                with self.subTest(program):
                    self.assertEqual(self.check(program, 10, "-a"), [2**n for n in range(1, 24)])
