"""Masked atomics between two daemons."""

import importlib.util
from pathlib import Path

import network
import programs

# The machines' user may be unable to read the source folder.
END = ("/usr/bin/python3", "-c", Path(__file__).with_name("masked_atomic_end.py").read_text())
# The status and the result of each, and then the word. A 4-byte result is big-endian.
EXPECTED = """\
0 ff00ff0011223344
0 0000000111223344
0 44332211
0 04332212
00aa000112225504
"""


class MaskedAtomics(network.TestCase):
    def test_both_sizes_in_both_directions(self):
        if importlib.util.find_spec("pyverbs") is None:
            self.cannot_run("python3-pyverbs is not installed")
        machines = self.two_machines()
        ends = [
            machine.start(*END, *names, machine.gid_index(machine.ipv4))
            for machine, names in zip(machines, ("ab", "ba"))
        ]
        for end in programs.finish(*ends):
            self.assertEqual(end.stdout, EXPECTED)
        for machine in machines:
            self.assertGreaterEqual(machine.device()["counters"]["received_packets"], 8)
