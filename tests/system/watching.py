"""What the tests of /metrics, the dashboard and `vrnic top` share."""

import http.client
import re
import shutil

import harness


def fetch(port, path, method="GET", **request):
    """Returns the response, with its body as `text`."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=harness.PATIENCE)
    try:
        connection.request(method, path, **request)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


class TestCase(harness.TestCase):
    """`self.host` has the devices of MODELS, and serves HTTP at `self.port`."""

    MODELS = ("mlx5", "mlx5")

    def setUp(self):
        super().setUp()
        self.require("ibv_rc_pingpong", "ib_write_bw")
        self.port = harness.free_port()
        models = (word for model in self.MODELS for word in ("--model", model))
        self.host = self.private_host(*models, "--http", f"127.0.0.1:{self.port}")

    def tool(self, name):
        path = shutil.which(name) or shutil.which(harness.BUILD / "tools" / name)
        return path or self.cannot_run(f"{name} is missing; `tests/run.sh install` fetches it")

    def scrape(self, query=""):
        response = fetch(self.port, f"/metrics{query}")
        self.assertEqual(response.status, 200, response.text)
        return response.text

    def series(self, metric, query="", **wanted):
        """The labels and the value of each series that has the wanted labels."""
        found = []
        for text, value in re.findall(rf"^{metric}{{(.*)}} (\S+)$", self.scrape(query), re.M):
            labels = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', text))
            if wanted.items() <= labels.items():
                found.append((labels, float(value)))
        return found

    def total(self, metric, **wanted):
        return sum(value for _, value in self.series(metric, **wanted))

    def stream(self, program="ib_write_bw", *options, source="mlx5_0", target="mlx5_1"):
        """Starts perftest, which goes on until it is discarded. Returns its server and client."""
        port = harness.free_port()
        command = (program, "-F", "-x", 0, "-D", 2 * harness.PATIENCE, "-p", port, *options)
        sent_before = self.total("vrnic_qp_messages_total", device=source)
        server = self.host.start(*command, "-d", target)
        server.wait_for_listener(port)
        client = self.host.start(*command, "-d", source, "127.0.0.1")
        client.wait_until(
            lambda: self.total("vrnic_qp_messages_total", device=source) > sent_before, "it sent"
        )
        return server, client

    def send_too_much(self):
        port = harness.free_port()
        pingpong = ("ibv_rc_pingpong", "-g", 0, "-p", port)
        server = self.host.start(*pingpong, "-d", "mlx5_0", "-s", 64)
        server.wait_for_listener(port)
        self.host.run(*pingpong, "-d", "mlx5_1", "-s", 128, "127.0.0.1", status=1)
        server.finish(1)

    def disguised(self, program, name):
        """A copy of the program, under a name that it will give to the daemon."""
        return shutil.copy(shutil.which(program), self.folder / name)
