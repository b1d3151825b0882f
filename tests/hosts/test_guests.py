"""The library inside programs of many builds, and what they see when vrnic's processes die."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import harness

WHOLE_BUFFER = "moved 1048576\n"
ADVICE = r"^vrnic: [^\n]*start vrnicd, or use `vrnic run`\n$"


class GuestTest(harness.TestCase):
    def guest(self, name="bin/host_plain"):
        return shutil.copy(harness.BUILD / name, self.folder)


class Builds(GuestTest):
    def setUp(self):
        super().setUp()
        self.host = self.private_host()

    def test_plain_program_takes_the_fast_path_unless_told_not_to(self):
        self.assertEqual(self.host.run(self.guest()).stdout, WHOLE_BUFFER)
        copying = self.host.with_variables(VRNIC_MEMORY="copy")
        self.assertEqual(copying.run(self.guest()).stdout, "moved 0\n")
        mistyped = self.host.with_variables(VRNIC_MEMORY="fast").run(self.guest())
        self.assertIn("neither `copy` nor `share`", mistyped.stderr)

    def test_jemalloc_has_pages_moved_only_on_request(self):
        library = next(Path("/usr/lib").glob("*/libjemalloc.so.2"), None)
        if library is None:
            self.cannot_run("libjemalloc2 is not installed")
        ours = self.host.environment["LD_PRELOAD"]
        for preloaded in (f"{ours}:{library}", f"{library}:{ours}"):
            host = self.host.with_variables(LD_PRELOAD=preloaded)
            self.assertEqual(host.run(self.guest()).stdout, "moved 0\n")
            sharing = host.with_variables(VRNIC_MEMORY="share")
            self.assertEqual(sharing.run(self.guest()).stdout, WHOLE_BUFFER)

    def test_address_sanitizer_reports_the_programs_faults_and_no_others(self):
        host = harness.Shell(self, dict(self.host.environment))
        host.environment.pop("ASAN_OPTIONS", None)
        # GCC 12's sanitizers cannot cope with the wider address randomisation of newer kernels.
        if subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0:
            host = host.behind("setarch", "-R")
        guest = host.run(self.guest("bin/host_asan"))
        self.assertEqual((guest.stdout, guest.stderr), ("moved 0\n", ""))
        faulty = host.run(self.guest("bin/host_asan"), "overflow", status=1)
        self.assertIn("heap-buffer-overflow", faulty.stderr)

    def test_program_with_its_own_grpc(self):
        self.assertEqual(self.host.run(self.guest("bin/host_grpc")).stdout, "regions 0, then 1\n")

    def test_libibverbs_loaded_by_dlopen_or_by_a_plugin(self):
        loader = self.guest("bin/host_dlopen")
        self.assertEqual(self.host.run(loader).stdout, "receive 7 ended with status 5\n")
        plugin = self.guest("lib/libhost_plugin.so")
        self.assertEqual(self.host.run(loader, plugin).stdout, WHOLE_BUFFER)

    def test_refusal_is_explained_only_on_request(self):
        self.require("ibv_devinfo")
        command = ("ibv_devinfo", "-i", 1)
        self.assertEqual(self.host.with_variables(VRNIC_EXPLAIN=1).run(*command).stderr, "")
        script = "exec 3<> /dev/infiniband/uverbs9"
        self.assertNotIn("vrnic:", self.host.run("sh", "-c", script, status=None).stderr)
        explained = self.host.with_variables(VRNIC_EXPLAIN=1).run("sh", "-c", script, status=None)
        self.assertIn("vrnic: no device has /dev/infiniband/uverbs9", explained.stderr)


class Deaths(GuestTest):
    def start_daemon(self):
        daemon = self.shell.start("vrnicd")
        daemon.wait_until(self.shell.daemon_pid, "it listened")
        return daemon

    def preloaded(self):
        return self.shell.with_variables(LD_PRELOAD=harness.installed() / "lib/libvrnic-preload.so")

    def agent_of(self, daemon, other_than=None):
        def find():
            listed = subprocess.run(["pgrep", "-P", str(daemon.pid)], capture_output=True).stdout
            return next((pid for pid in map(int, listed.split()) if pid != other_than), None)

        return daemon.wait_until(find, "it had an agent")

    def test_killed_agent_costs_no_command_and_repeats_none(self):
        self.require("pgrep")
        daemon = self.start_daemon()
        guest = self.preloaded().with_variables(VRNIC_EXPLAIN=1).start(self.guest(), "endless")
        guest.wait_for_output("running")
        agent = None
        for _ in range(8):
            agent = self.agent_of(daemon, other_than=agent)
            sent = self.shell.counters()["sent_messages"]
            guest.wait_until(lambda: self.shell.counters()["sent_messages"] > sent + 8, "it sent")
            os.kill(agent, signal.SIGKILL)
        # Had a command taken effect twice, a destroy would have been refused, and explained.
        self.assertEqual(guest.finish().stderr, "")

    def test_stopped_program_holds_up_no_other(self):
        self.start_daemon()
        stopped = self.preloaded().start(self.guest(), "endless")
        stopped.wait_for_output("running")
        stopped.signal(signal.SIGSTOP)
        self.assertEqual(self.preloaded().run(self.folder / "host_plain").stdout, WHOLE_BUFFER)
        stopped.signal(signal.SIGCONT)
        stopped.finish()

    def test_program_that_waits_for_a_stopped_daemon_can_be_ended(self):
        self.start_daemon().signal(signal.SIGSTOP)
        guest = self.preloaded().start(self.guest())
        descriptors = Path(f"/proc/{guest.pid}/fd")
        guest.wait_until(lambda: len(list(descriptors.iterdir())) > 4, "it was attaching")
        guest.signal(signal.SIGTERM)
        self.assertEqual(guest.wait(status=-signal.SIGTERM).stderr, "")

    def test_with_no_daemon_there_is_one_line_of_advice(self):
        self.assertRegex(self.preloaded().run(self.guest(), status=1).stderr, ADVICE)
        self.assertEqual(self.preloaded().run("ls", "/sys/class", "/dev").stderr, "")

    def test_killed_daemon_fails_a_busy_program(self):
        daemon = self.start_daemon()
        guest = self.preloaded().start(self.guest(), "endless")
        guest.wait_for_output("running")
        daemon.signal(signal.SIGKILL)
        self.assertRegex(guest.wait(status=1).stderr, ADVICE)

    def test_killed_daemon_ends_a_poll_and_the_next_daemon_can_be_used(self):
        self.require("pgrep")
        daemon = self.start_daemon()
        guest = self.preloaded().start(self.guest(), "waiting")
        guest.wait_for_output("running")
        agent = self.agent_of(daemon)
        daemon.signal(signal.SIGKILL)
        guest.wait_for_output("polling failed")
        harness.wait_until(lambda: not harness.is_running(agent), "the agent had ended")
        self.start_daemon()
        self.assertRegex(guest.finish().stderr, ADVICE)
        self.assertIn(WHOLE_BUFFER, guest.stdout)


class Library(harness.TestCase):
    def read(self, *command):
        library = harness.BUILD / "lib/libvrnic-preload.so"
        return subprocess.check_output([*command, library], text=True)

    def test_needs_only_an_old_libc(self):
        self.assertEqual(re.findall(r"NEEDED.*\[(.*)\]", self.read("readelf", "-d")), ["libc.so.6"])
        imports = self.read("nm", "-D", "--undefined-only")
        self.assertLessEqual(max(map(int, re.findall(r"@GLIBC_2\.(\d+)", imports))), 34)
        self.assertNotIn("pthread_create", imports)

    def test_exports_only_what_it_interposes(self):
        libc = re.search(r"libc\.so\.6 => (\S+)", self.read("ldd"))[1]
        listing = subprocess.check_output(["nm", "-Dj", "--defined-only", libc], text=True)
        of_libc = {line.partition("@")[0] for line in listing.split()}
        exports = set(self.read("nm", "-Dj", "--defined-only").split())
        of_libibverbs = {"ibv_get_async_event", "ibv_open_device", "ibv_resolve_eth_l2_from_gid"}
        self.assertEqual(exports - of_libc, of_libibverbs | {"__asan_default_options"})

    def test_does_nothing_until_rdma_is_touched(self):
        host = self.private_host()
        self.assertNotIn("socket:", host.run("ls", "-l", "/proc/self/fd/").stdout)
        self.assertIn("socket:", host.run("ls", "-l", "/dev/infiniband", "/proc/self/fd/").stdout)
