"""Files in each version of each stored format still open, and mean what they did."""

import json
import shutil
from pathlib import Path

import service

SAMPLES = Path(__file__).parent / "samples"


class Samples(service.ServiceTest):
    def copy(self, sample, name):
        path = Path(shutil.copy(SAMPLES / sample, self.folder / name))
        path.chmod(0o644)
        return path

    def test_configuration(self):
        self.copy_credentials()
        file = self.copy("config-1.yaml", "vrnicd.yaml")
        read = json.loads(self.shell.run("vrnicd", "--config", file, "--check-config").stdout)
        expected = json.loads((SAMPLES / "config-1.as-read.json").read_text())
        self.assertEqual({key: read.get(key) for key in expected}, expected)

    def test_state(self):
        state = self.folder / "state"
        self.shell.run("mkdir", "-m", 700, state)
        self.copy("state-1.json", "state/state.json")
        self.start_daemon("--state-dir", state)
        device = self.devices()["lab0"]
        self.assertEqual(
            (device["model"], device["limits"]["max_qp"], device["allowed_users"]),
            ("hns", 64, [0, 1001]),
        )
        self.assertIn("127.0.3.1", self.addresses()["lab0", 1])
        self.assertIn("127.0.5.1", self.addresses()["lab0", 2])

    def test_scenario(self):
        file = self.copy("scenario-1.yaml", "scenario.yaml")
        self.start_daemon()
        faults = self.shell.query("fault", "add", "--scenario", file)
        self.assertEqual(
            [(fault["spec"], fault["state"]) for fault in faults],
            [("drop:rate=0.01,seed=7", "active"), ("port_down:device=mlx5_0", "scheduled")],
        )
