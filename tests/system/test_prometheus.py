"""The alert rules and the Grafana dashboard, judged by promtool and a real Prometheus."""

import contextlib
import json
import re
import subprocess
import time
import urllib.parse

import harness
import watching

RULES = harness.SOURCE / "deploy/prometheus/alerts.yml"
RULE_TESTS = harness.SOURCE / "deploy/prometheus/alerts_test.yml"
DASHBOARD = harness.SOURCE / "deploy/grafana/vrnic.json"
# What Grafana puts in place of each, with "All" chosen.
VARIABLES = {"$instance": ".*", "$device": ".*", "$__rate_interval": "5m", "$__range": "5m"}


def expand(query):
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)


class Prometheus(watching.TestCase):
    def start_prometheus(self):
        program = self.disguised(self.tool("prometheus"), "prometheus")
        (self.folder / "alerts.yml").write_text(RULES.read_text())
        job = {"job_name": "vrnic", "static_configs": [{"targets": [f"127.0.0.1:{self.port}"]}]}
        configuration = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [job],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(configuration))
        self.api_port = harness.free_port()
        self.prometheus = self.shell.start(
            program,
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self.api_port}",
        )

    def ask(self, path, **parameters):
        response = watching.fetch(
            self.api_port, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        )
        if response.status == 503:
            raise ConnectionRefusedError("Prometheus is starting")
        self.assertEqual(response.status, 200, f"{parameters}: {response.text}")
        return json.loads(response.text)["data"]

    def wait_for_data(self, query):
        def values():
            with contextlib.suppress(ConnectionRefusedError):
                results = self.ask("query", query=query)["result"]
                if found := [r["value"][1] for r in results if r["value"][1] != "NaN"]:
                    return found
            return time.sleep(0.2)

        return self.prometheus.wait_until(values, f"there was data for {query}")

    def test_rules_pass_their_tests(self):
        for command in (("check", "rules", "--lint-fatal", RULES), ("test", "rules", RULE_TESTS)):
            verdict = subprocess.run(
                [self.tool("promtool"), *command], capture_output=True, text=True
            )
            self.assertEqual(verdict.returncode, 0, verdict.stdout + verdict.stderr)
        self.assertEqual(
            re.findall(r"- alert: (\w+)", RULES.read_text()),
            re.findall(r"- name: (\w+)", RULE_TESTS.read_text()),
        )

    def test_every_query_returns_data(self):
        self.start_prometheus()
        # A rate needs a sample from before the event, and a verb has series once it has been called.
        self.host.run("ibv_devinfo")
        self.wait_for_data('up{job="vrnic"} == 1')

        self.host.pair(
            *("ib_write_bw", "-F", "-x", 0, "-n", 500, "-s", 1000),
            server=("-d", "mlx5_0"),
            client=("-d", "mlx5_1"),
        )
        self.send_too_much()
        self.stream("ib_send_bw", "-t", 1, "-s", 64)
        self.wait_for_data("rate(vrnic_qp_messages_total[5m]) > 0")
        self.host.run("vrnic", "port", "down", "mlx5_1", 1)

        self.wait_for_data('ALERTS{alertname="VrnicQpsFailing", alertstate="firing"}')
        self.wait_for_data('ALERTS{alertname="VrnicPortDown"}')
        dashboard = json.loads(DASHBOARD.read_text())
        for panel in dashboard["panels"]:
            self.assertTrue(panel["type"] == "row" or panel["targets"], panel["title"])
            for target in panel.get("targets", ()):
                self.wait_for_data(expand(target["expr"]))
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                match = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"])
                self.assertTrue(self.ask(f"label/{match[2]}/values", **{"match[]": expand(match[1])}))
        for metric in set(re.findall(r"\bvrnic_\w+", RULES.read_text())):
            self.wait_for_data(metric)

        writes = '{opcode="write", direction="sent", device="mlx5_1"}'
        self.assertEqual(self.wait_for_data(f"vrnic_device_messages_total{writes}"), ["500"])
        self.assertEqual(self.wait_for_data(f"vrnic_device_message_bytes_total{writes}"), ["500000"])
