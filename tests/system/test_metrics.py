"""/metrics, and what the counters count."""

import http.client
import re
import shutil
import subprocess

import harness

MESSAGES = 100
SIZE = 4096
MTU = 1024


class Metrics(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.require("ibv_rc_pingpong")
        self.port = harness.free_port()
        self.host = self.private_host(
            "--model", "mlx5", "--model", "mlx5", "--http", f"127.0.0.1:{self.port}"
        )

    def scrape(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=harness.PATIENCE)
        self.addCleanup(connection.close)
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        self.assertEqual(response.status, 200)
        return response.read().decode()

    def samples(self, metric, device):
        """The values of a device's metric, by cause; or under None if it has no such label."""
        found = {}
        for text, value in re.findall(rf"^{metric}{{(.*)}} (\S+)$", self.scrape(), re.M):
            labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
            if labels["device"] == device and (float(value) or "cause" not in labels):
                found[labels.get("cause")] = float(value)
        return found

    def exchange(self):
        self.host.pair(
            *("ibv_rc_pingpong", "-g", 0, "-n", MESSAGES, "-s", SIZE, "-m", MTU),
            server=("-d", "mlx5_0"),
            client=("-d", "mlx5_1"),
        )

    def send_too_much(self):
        port = harness.free_port()
        pingpong = ("ibv_rc_pingpong", "-g", 0, "-p", port)
        server = self.host.start(*pingpong, "-d", "mlx5_0", "-s", 64)
        server.wait_for_listener(port)
        self.host.run(*pingpong, "-d", "mlx5_1", "-s", 128, "127.0.0.1", status=1)
        server.finish(1)

    def test_counters_equal_a_known_workload(self):
        self.exchange()
        expected = {
            "sent_messages": MESSAGES,
            "received_messages": MESSAGES,
            "sent_bytes": MESSAGES * SIZE,
            "received_bytes": MESSAGES * SIZE,
            "sent_packets": MESSAGES * (SIZE // MTU + 1),  # With one acknowledgement each.
            "received_packets": MESSAGES * (SIZE // MTU + 1),
            "completions": 2 * MESSAGES,
            "retransmissions": 0,
            "rnr_naks_sent": 0,
        }
        for device in ("mlx5_0", "mlx5_1"):
            counters = self.host.counters(device)
            self.assertEqual({name: counters[name] for name in expected}, expected)
            self.assertEqual(
                counters["mapped_bytes"] + counters["copied_bytes"], 2 * MESSAGES * SIZE
            )
            for name, value in counters.items():
                self.assertEqual(self.samples(f"vrnic_device_{name}_total", device), {None: value})

    def test_errors_are_counted_by_cause(self):
        self.send_too_much()
        for device in self.host.query("device", "list"):
            self.assertTrue(device["errors"], device["name"])
            self.assertEqual(
                self.samples("vrnic_device_errors_total", device["name"]), device["errors"]
            )

    def test_promtool_finds_no_fault(self):
        promtool = shutil.which("promtool") or shutil.which(harness.BUILD / "tools/promtool")
        if not promtool:
            self.cannot_run("promtool is missing; `tests/run.sh install` fetches it")
        self.send_too_much()
        verdict = subprocess.run(
            [promtool, "check", "metrics"], input=self.scrape(), capture_output=True, text=True
        )
        self.assertEqual((verdict.returncode, verdict.stdout + verdict.stderr), (0, ""))
