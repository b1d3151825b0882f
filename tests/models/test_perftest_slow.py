"""perftest through rdma_cm, on each model and between every two of one protocol."""

import test_programs
from test_programs import ON_IWARP, ON_ROCE

PERFTESTS = ("ib_write_bw", "ib_read_bw", "ib_send_bw")


class Perftest(test_programs.ModelTest):
    def test_between_all_on_roce(self):
        self.run_pairs(ON_ROCE, PERFTESTS)

    def test_between_all_on_iwarp(self):
        self.run_pairs(ON_IWARP, PERFTESTS)

    def test_atomics(self):
        self.run_pairs(ON_ROCE, ["ib_atomic_bw"], [(0, 1), (1, 2), (2, 3), (3, 0)])
