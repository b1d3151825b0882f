"""`vrnic top`, into a pipe and on a terminal."""

import json
import os
import select
import subprocess
import termios

import harness
import watching


class Top(watching.TestCase):
    def test_reports_show_a_stream(self):
        self.stream("ib_write_bw", "-s", 4096, "-t", 4)
        lines = self.host.run("vrnic", "top", "-n", 2, "-i", 0.3, "--json").stdout.splitlines()
        self.assertEqual(len(lines), 2)
        report = max(map(json.loads, lines), key=lambda each: each["qps"][0]["messages_per_second"])
        source, target = sorted(report["qps"], key=lambda qp: qp["device"])
        self.assertEqual((source["program"], source["state"]), ("ib_write_bw", "rts"))
        self.assertEqual(source["peer_qp"], target["number"])
        self.assertGreater(source["messages_per_second"], 0)
        self.assertAlmostEqual(
            source["sent_bytes_per_second"] / 4096, source["messages_per_second"], delta=1
        )
        self.assertEqual(source["received_bytes_per_second"], 0)
        self.assertGreater(target["received_bytes_per_second"], 0)
        self.assertLessEqual(source["latency_p50_seconds"], source["latency_p99_seconds"])
        self.assertIsNone(target["latency_p50_seconds"])

        text = self.host.run("vrnic", "top", "mlx5_0", "-n", 1, "-i", 0.1).stdout
        self.assertRegex(text, rf"mlx5_0 +{source['number']:#x} +ib_write_bw +rts .*\[[| ]+\] \d+/")
        self.assertNotIn("mlx5_1", text)

    def test_bad_options_are_refused(self):
        for options, words in (
            (("--sort", "size"), "latency"),
            (("--interval", 0), "interval"),
            (("--interval", "nan"), "interval"),
            (("mlx9_0",), "no device 'mlx9_0'"),
        ):
            self.assertIn(words, self.host.run("vrnic", "top", *options, status=None).stderr)

    def test_terminal_takes_keys_and_is_left_as_it_was(self):
        ours, its = os.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, its)
        before = termios.tcgetattr(its)
        environment = self.host.environment | {"TERM": "vt100", "LINES": "24", "COLUMNS": "120"}
        top = subprocess.Popen(
            ["vrnic", "top"], stdin=its, stdout=its, env=environment, **harness.AS_USER
        )
        self.addCleanup(top.wait)
        self.addCleanup(top.kill)
        screen = bytearray()

        def shows(text):
            if select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return text in screen

        harness.wait_until(lambda: shows(b"by bytes"), "the screen was drawn")
        self.assertIn(b"mlx5_1", screen)
        os.write(ours, b"s")
        harness.wait_until(lambda: shows(b"messages"), "the order changed")
        os.write(ours, b"q")
        self.assertEqual(top.wait(harness.PATIENCE), 0)
        self.assertEqual(termios.tcgetattr(its), before)
