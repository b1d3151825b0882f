"""`vrnic run --check`, on the programs of buggy/lucky.cc and on stock ones."""

import collections
import re

import observing
from observing import IWARP, MODELS, ROCE

CHECK = ("vrnic", "run", "--check", "--")
STRICT = ("vrnic", "run", "--check=strict", "--")
CHECK_FAILED = 123
MLX5 = ("mlx5",)
MELLANOX = ("mlx5", "mlx4")
WITH_SRQ = ("mlx5", "mlx4", "hns")

DEREGISTERED = (
    r"error \[mr_in_use\] MR 0x\w+ was deregistered while wr_id 70 on QP 0x\w+ used it: its "
    "completion had not been polled"
)
NOTHING_SIGNALLED = (
    r"error \[nothing_signalled\] the send queue of QP 0x\w+ is full, and none of its \d+ "
    r"requests, up to wr_id \d+, is signalled.*"
)
CHANGED = (
    r"warning \[buffer_changed\] the 4096 bytes at 0x\w+ in MR 0x\w+ were changed before wr_id 70 "
    r"on QP 0x\w+ had completed \(3 times\)"
)
TWICE = (
    r"warning \[receive_posted_twice\] wr_id 3 on \w+ \w+ posts the 32 bytes at 0x\w+, where "
    r"wr_id 2 is still posted \(2 times\)"
)
SRQ_TOO_DEEP = r"warning \[cq_too_small\] CQ \d+ holds 12\d completions, and with SRQ \d+ .*"

# The program, the models that it can run on, and the only line that it is to get.
# fmt: off
CASES = [
    ("careful", MODELS, None),
    ("careful_extended", MLX5, None),
    ("careful_srq", WITH_SRQ, None),
    ("deregister_early", MODELS, DEREGISTERED),
    ("deregister_early_extended", MLX5, DEREGISTERED),
    ("unmap_early", MODELS, r"error \[buffer_unmapped\] the 4096 bytes at 0x\w+ in MR 0x\w+ were unmapped before wr_id 70 .*"),
    ("never_signal", MODELS, NOTHING_SIGNALLED),
    ("never_signal_extended", MLX5, NOTHING_SIGNALLED),
    ("mtus_differ", ROCE, r"error \[mtu_mismatch\] QP 0x\w+ has path MTU 1024, and its peer, QP 0x\w+ on \w+, has path MTU 512"),
    ("receive_at_an_iova", MLX5, r"error \[scatter_astray\] QP 0x\w+ has scatter to CQE on, .* pointer 0x100000, .*"),
    ("reuse_early", MODELS, CHANGED),
    ("reuse_early_extended", MLX5, CHANGED),
    ("receive_twice", MODELS, TWICE),
    ("receive_twice_srq", WITH_SRQ, TWICE),
    ("small_cq", MODELS, r"warning \[cq_too_small\] CQ \d+ holds 12\d completions, and with QP 0x\w+ its queues can have \d+"),
    ("snug_cq_srq", WITH_SRQ, None),
    ("small_cq_srq", MELLANOX, SRQ_TOO_DEEP),
    ("small_cq_xrc", MELLANOX, SRQ_TOO_DEEP),
    # MPA's second revision has the ends agree on depths.
    ("depths_differ", ROCE + ("cxgb3",), r"warning \[read_depth_mismatch\] QP 0x\w+ has max_rd_atomic 4, and its peer, .* has max_dest_rd_atomic 2"),
    ("leak", MODELS, r"warning \[objects_left\] the program exited without destroying QP 0x\w+, MR 0x\w+, CQ \d+, PD \d+, PD \d+"),
]
# fmt: on


class Checks(observing.TestCase):
    def test_each_check_on_each_model(self):
        for model, host in self.hosts(*MODELS):
            cases = {name: line for name, models, line in CASES if model in models}
            run = host.run(*CHECK, "buggy", *cases, status=CHECK_FAILED)
            lines = collections.defaultdict(list)
            for head, pid, text in re.findall(r"vrnic: (.*?) buggy\[(\d+)\] \w+: (.*)", run.stderr):
                lines[int(pid)].append(f"{head} {text}")
            for name, pid in observing.pids_of(run).items():
                with self.subTest(model=model, program=name):
                    self.assertRegex("\n".join(lines[pid]), rf"\A{cases[name] or ''}\Z")

    def test_exit_statuses(self):
        host = self.private_host()
        self.assertIn("0 errors and 1 warning\n", host.run(*CHECK, "buggy", "leak").stderr)
        strict = host.run(*STRICT, "buggy", "leak", status=CHECK_FAILED)
        self.assertIn("error [objects_left]", strict.stderr)
        self.assertIn("0 errors and 0 warnings", host.run(*STRICT, "buggy", "careful").stderr)
        host.run(*CHECK, "sh", "-c", "buggy mtus_differ; exit 7", status=7)
        self.assertEqual(host.run("vrnic", "run", "--", "buggy", "mtus_differ").stderr, "")
        refused = host.run("vrnic", "run", "--check=harsh", "--", "true", status=2)
        self.assertIn('"harsh" is no level: give --check or --check=strict', refused.stderr)

    def test_only_the_command_is_checked_with_all_that_it_starts(self):
        host = self.private_host()
        waiting = host.start(*STRICT, "sh", "-c", "echo begun; cat")
        waiting.wait_for_output("begun")
        host.run(*CHECK, "vrnic", "run", "--", "buggy", "deregister_early", status=CHECK_FAILED)
        self.assertIn("0 errors", waiting.finish().stderr)

    def test_many_objects_make_few_lines(self):
        run = self.private_host().run(*CHECK, "buggy", *["leak"] * 7)
        self.assertEqual(run.stderr.count("warning [objects_left]"), 5)
        self.assertIn("[objects_left] on 2 more objects", run.stderr)


class StockPrograms(observing.TestCase):
    """Each end is checked, and has to exit with 0."""

    def test_pingpongs(self):
        host = self.private_host().behind(*CHECK)
        for program, *options in (
            *(["ibv_rc_pingpong", *flags] for flags in ([], ["-e"], ["-N"], ["-t"])),
            ["ibv_uc_pingpong"],
            ["ibv_ud_pingpong"],
            ["ibv_srq_pingpong"],
        ):
            with self.subTest(program=program, options=options):
                self.require(program)
                for end in host.pair(program, "-g", 0, "-c", "-n", 50, *options):
                    self.assertIn("--check found 0 errors", end.stderr)

    def test_rping(self):
        for model, host in self.hosts(*MODELS):
            with self.subTest(model):
                self.rping(host, CHECK, CHECK)

    def test_perftest(self):
        host = self.private_host().behind(*CHECK)
        for verb in ("write", "read", "send", "atomic"):
            for program in (f"ib_{verb}_bw", f"ib_{verb}_lat"):
                with self.subTest(program):
                    self.require(program)
                    host.pair(program, "-F", "-n", 200, *(["-s", 512] if verb != "atomic" else []))

    def test_perftest_through_rdma_cm(self):
        self.require("ib_send_bw")
        command = (*CHECK, "ib_send_bw", "-R", "-F", "-n", 200, "-s", 512)
        for model, host in self.hosts(*IWARP):
            with self.subTest(model):
                server = self.serve(host, *command)
                host.run(*command, observing.LOOPBACK)
                server.finish()
