"""What the deployment tests share. run.sh starts them as root, in namespaces of their own."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

if "VRNIC_DEPLOY_DIR" not in os.environ or os.getppid() != 1:
    sys.exit("These tests change mounts and networks. Start them with tests/deploy/run.sh.")

SOURCE = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ["VRNIC_DEPLOY_DIR"]) / "prefix"
PATIENCE = 180  # Seconds.

# A shell command that waits for a server on the TCP port 18515, which is perftest's.
AWAIT_PERFTEST = "until grep -qs ':4853 .* 0A ' /proc/net/tcp /proc/net/tcp6; do sleep 0.1; done"
PERFTEST_ON_LOOPBACK = (
    "sh",
    "-ec",
    f"ib_write_bw -F -n 200 & {AWAIT_PERFTEST}; ib_write_bw -F -n 200 127.0.0.1; wait $!",
)
PERFTEST_RESULT = r" 65536 +200 +\d"


def attempt(*command, text=None):
    words = [str(word) for word in command]
    return subprocess.run(words, input=text or "", capture_output=True, text=True, timeout=PATIENCE)


def run(*command, text=None):
    """Returns the output of a command that must succeed."""
    result = attempt(*command, text=text)
    if result.returncode != 0:
        said = result.stdout + result.stderr
        raise AssertionError(f"`{shlex.join(result.args)}` ended with {result.returncode}:\n{said}")
    return result.stdout


def succeeds(*command):
    return attempt(*command).returncode == 0


def wait_until(condition, what):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.5)
    return value


def background(add_cleanup, *command, log=None):
    """Starts a command that runs until the clean-up. Its output is kept beside the images."""
    words = [str(word) for word in command]
    logs = PREFIX.parent / "logs"
    logs.mkdir(exist_ok=True)
    with open(logs / (log or Path(words[0]).name), "w") as file:
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    add_cleanup(process.wait)
    add_cleanup(process.kill)
    return process


def new_folder():
    """It goes when run.sh ends."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    return folder


class TestCase(unittest.TestCase):
    def container(self, *arguments):
        """Starts one, and returns its id."""
        started = run("podman", "run", "--detach", "--pull=never", *arguments).strip()
        self.addCleanup(run, "podman", "rm", "--force", "--time=0", started)
        return started

    def assert_pings(self, output, count):
        """`output` is that of `rping -c -v -V`, which prints each ping that it has verified."""
        self.assertEqual(output.count("ping data: rdma-ping-"), count, output)
        self.assertNotIn("mismatch", output)

    def assert_unprivileged(self, status):
        """`status` is a process's, from /proc."""
        self.assertNotRegex(status, r"Uid:\t0\t")
        for line in ("CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
            self.assertIn(line, status)
