"""What `cmake --install` makes, and what containers rely on. tests/deploy has the real thing."""

import gzip
import os
import signal
import subprocess

import harness


class InstalledTree(harness.TestCase):
    def setUp(self):
        super().setUp()
        first, self.prefix = self.folder / "first", self.folder / "moved"
        self.cmake("--install", harness.BUILD, "--prefix", first)
        first.rename(self.prefix)

    def cmake(self, *arguments):
        result = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_an_outside_project_links_libvrnic_and_runs_on_it(self):
        source, built = harness.SOURCE / "tests/deploy/outside", self.folder / "built"
        self.cmake("-S", source, "-B", built, "-GNinja", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.cmake("--build", built)
        vrnic = self.prefix / "bin/vrnic"
        outside = self.shell.run(vrnic, "run", "--private", "--", built / "outside")
        self.assertEqual(outside.stdout, "CQs: 1\n")

    def test_the_manual_pages_have_the_commands_and_options(self):
        for page, wanted in (
            ("man1/vrnic.1.gz", ("vrnic port set [OPTIONS]", "--mtu", "--private")),
            ("man8/vrnicd.8.gz", ("--runtime-dir", "--wire")),
        ):
            text = gzip.decompress((self.prefix / "share/man" / page).read_bytes()).decode()
            for words in wanted:
                self.assertIn(words, text.replace("\\-", "-"))


class RuntimeVolume(harness.TestCase):
    def start_daemon(self):
        config = self.folder / "vrnicd.yaml"
        config.write_text((harness.SOURCE / "deploy/debian/vrnicd.yaml").read_text())
        daemon = self.shell.start("vrnicd", "--config", config)
        self.shell.run("vrnic", "ready", "--wait", harness.PATIENCE)
        return daemon

    def test_a_program_needs_only_the_folder_and_two_variables(self):
        self.require("ibv_devices")
        if os.statvfs(self.folder).f_flag & os.ST_NOEXEC:
            self.cannot_run(f"{self.folder} is mounted noexec")
        daemon = self.start_daemon()
        library = self.shell.runtime_dir / "libvrnic-preload.so"
        program = self.shell.with_variables(LD_PRELOAD=library)
        self.assertIn("mlx5_0", program.run("ibv_devices").stdout)

        # A program that has the library mapped must keep its copy through a restart.
        with library.open("rb") as before:
            daemon.signal(signal.SIGTERM)
            daemon.wait()
            self.start_daemon()
            self.assertNotEqual(os.fstat(before.fileno()).st_ino, library.stat().st_ino)
        self.assertIn("mlx5_0", program.run("ibv_devices").stdout)

    def test_ready_follows_the_daemon(self):
        self.assertIn("no vrnicd answers", self.shell.run("vrnic", "ready", status=3).stderr)
        daemon = self.start_daemon()
        daemon.signal(signal.SIGKILL)
        daemon.wait(-signal.SIGKILL)
        self.shell.run("vrnic", "ready", status=3)

    def test_the_device_plugin_waits_for_a_kubelet_and_stops_on_request(self):
        plugin = ("vrnic", "device-plugin", "--kubelet-dir")
        refusal = self.shell.run(*plugin, self.folder / "absent", status=1)
        self.assertIn("the kubelet's folder", refusal.stderr)
        waiting = self.shell.start(*plugin, self.folder)
        waiting.wait_until(lambda: "waiting for the kubelet" in waiting.stderr, "it said why")
        waiting.signal(signal.SIGTERM)
        waiting.wait()
