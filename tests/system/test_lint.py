"""The checks of the folder order and of the manual's links find what they are for."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import harness


class Lint(unittest.TestCase):
    def findings(self, script, files):
        """What the script says of a tree that has these files, and the architecture's page."""
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            for name, text in files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_text(text)
            if script == "layers.py":
                (root / "docs").mkdir()
                shutil.copy(harness.SOURCE / "docs/architecture.md", root / "docs")
            command = (sys.executable, "-B", harness.SOURCE / "tests" / script, root)
            result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, 1 if result.stderr else 0)
        return result.stderr

    def test_layers(self):
        for file, included, words in (
            ("daemon/transport/iwarp/a.cc", "daemon/verbs/b.h", "^$"),
            ("daemon/control/a.cc", "vrnic/v1/b.pb.h", "^$"),
            ("daemon/verbs/a.cc", "daemon/transport/iwarp/b.h", "daemon/transport comes after"),
            ("daemon/verbs/a.cc", "../transport/b.h", "from the top"),
            ("daemon/engine/a.h", "vrnic/v1/b.pb.h", "protobuf types stop"),
            ("clients/cli/a.cc", "daemon/memory/b.h", "nothing of the daemon"),
            ("daemon/misc/a.cc", "daemon/verbs/b.h", "is not in docs/architecture.md"),
        ):
            with self.subTest(file=file, included=included):
                findings = self.findings("layers.py", {file: f'#include "{included}"'})
                self.assertRegex(findings, words)

    def test_links(self):
        files = {
            "README.md": "[a](docs/a.md) [b](docs/a.md#the-vrnic-command) [c](https://example.org)",
            "docs/a.md": "# The `vrnic` command\n[d](gone.md) [e](#gone)",
            "docs/b.md": "",
        }
        self.assertEqual(
            self.findings("links.py", files).splitlines(),
            [
                "docs/a.md: there is no file gone.md",
                "docs/a.md: there is no heading #gone",
                "README.md: it does not list docs/b.md",
            ],
        )
