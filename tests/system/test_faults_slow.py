"""Faults that take many seconds, or many runs of a program."""

import re
import signal

import test_faults

# As libibverbs numbers them.
STATUSES = {
    "LOC_LEN_ERR": 1, "LOC_QP_OP_ERR": 2, "LOC_PROT_ERR": 4, "WR_FLUSH_ERR": 5, "MW_BIND_ERR": 6,
    "BAD_RESP_ERR": 7, "LOC_ACCESS_ERR": 8, "REM_INV_REQ_ERR": 9, "REM_ACCESS_ERR": 10,
    "REM_OP_ERR": 11, "RETRY_EXC_ERR": 12, "RNR_RETRY_EXC_ERR": 13, "REM_ABORT_ERR": 16,
    "GENERAL_ERR": 21,
}  # fmt: skip


class Timeouts(test_faults.FaultTest):
    def test_whole_pingpong_survives_loss(self):
        host = self.private_host("--fault", "drop:rate=0.05,seed=1")
        for side in host.pair(*test_faults.PINGPONG):
            self.assertIn("1000 iters in", side.stdout)
        self.assertGreater(host.counters()["retransmissions"], 0)

    def test_stream_that_stays_partitioned_is_lost(self):
        host = self.private_host("--model", "erdma", "--fault", "partition:after=20")
        self.serve_rping(host)
        client = host.start("rping", "-c", "-a", "127.0.0.1")
        client.wait_until(lambda: "DISCONNECT EVENT" in client.stderr, "TCP gave up")


class Statuses(test_faults.FaultTest):
    def test_each_provider_reports_those_that_the_manual_gives_its_model(self):
        manual = (test_faults.DOCS / "faults.md").read_text()
        for model in ("mlx5", "mlx4", "hns", "erdma", "cxgb3"):
            row = re.search(rf"^\| [a-z0-9, ]*{model}[a-z0-9, ]* \|(.*_ERR.*)", manual, re.M)[1]
            host = self.private_host("--model", model)
            listener = self.serve_rping(host, "-P")
            for word, number in STATUSES.items():
                with self.subTest(model=model, status=word):
                    add = ("vrnic", "fault", "add", f"completion:status={word},count=1")
                    if f"`{word}`" not in row:
                        self.assertIn("choices are", host.run(*add, status=1).stderr)
                    elif word != "WR_FLUSH_ERR":  # rping passes over that one in silence.
                        host.run(*add)
                        client = host.start("rping", "-c", "-a", "127.0.0.1", "-C", 1)
                        client.wait_until(lambda: "status" in client.stderr, "it failed")
                        self.assertIn(f"cq completion failed status {number}\n", client.stderr)
                        client.signal(signal.SIGKILL)
            listener.signal(signal.SIGKILL)
