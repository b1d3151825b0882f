"""The Compose file, run by docker-compose against podman. There is no image of Grafana to run."""

import json
import urllib.parse
import urllib.request
from pathlib import Path

import sandbox
from sandbox import run, succeeds, wait_until

FILE = sandbox.SOURCE / "deploy/compose/compose.yaml"


def fetch(url):
    """None while nothing answers."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return response.read().decode()
    except OSError:
        return None


class Compose(sandbox.TestCase):
    def test_the_file_is_accepted_and_all_that_it_mounts_exists(self):
        config = run("docker-compose", "-f", FILE, "config", "--format=json")
        services = json.loads(config)["services"]
        self.assertEqual(set(services), {"vrnicd", "server", "client", "prometheus", "grafana"})
        for service in services.values():
            for volume in service["volumes"]:
                if volume["type"] == "bind":
                    self.assertTrue(Path(volume["source"]).is_file(), volume)

    def test_the_rdma_services_run_and_prometheus_sees_their_traffic(self):
        folder = sandbox.new_folder()
        stand_in, engine = folder / "stand-in.yaml", f"unix://{folder}/engine.sock"
        stand_in.write_text("services: {prometheus: {image: vrnic-test-prometheus}}")
        sandbox.background(self.addCleanup, "podman", "system", "service", "--time=0", engine)
        compose = ("docker-compose", f"--host={engine}", "-f", FILE, "-f", stand_in)
        wait_until(lambda: succeeds(*compose, "ps"), "podman listened")
        self.addCleanup(run, *compose, "down", "--volumes", "--timeout=1")
        up = (*compose, "up", "--detach", "--pull=never", "--no-build")

        # Without systemd, podman runs no health check by itself.
        checks = "while sleep 1; do podman healthcheck run vrnic-vrnicd-1; done"
        sandbox.background(self.addCleanup, "sh", "-c", checks, log="health")
        run(*up, "vrnicd", "prometheus", "server", "client")
        wait_until(lambda: run(*compose, "logs", "client").count("pings verified") >= 2, "pinged")
        self.assertNotIn("mismatch", run(*compose, "logs", "client"))

        def prometheus(path):
            return json.loads(fetch(f"http://127.0.0.1:9090/api/v1/{path}") or "{}").get("data", {})

        query = urllib.parse.quote("sum(vrnic_device_sent_bytes_total) > 1000 * 4096")
        wait_until(lambda: prometheus(f"query?query={query}").get("result"), "it had scraped")
        self.assertTrue(prometheus("rules")["groups"])
        self.assertIn("<html", fetch("http://127.0.0.1:9477/"))
