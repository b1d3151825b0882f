"""The Debian packages in clean containers, and a tree installed under another prefix."""

import sandbox
from sandbox import run, succeeds, wait_until

OUTSIDE = f"--volume={sandbox.SOURCE}/tests/deploy/outside:/outside:ro"
ELSEWHERE = f"--volume={sandbox.PREFIX}:/opt/elsewhere:ro"
AS_USER = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


class Installed(sandbox.TestCase):
    def idle(self, *arguments):
        """Returns the words that run a command in a new container."""
        return ("podman", "exec", self.container("--network=none", *arguments, "sleep", "inf"))

    def check_outside_project(self, inside, prefix):
        run(*inside, "cmake", "-S", "/outside", "-B", "/built", f"-DCMAKE_PREFIX_PATH={prefix}")
        run(*inside, "cmake", "--build", "/built")
        output = run(*inside, *AS_USER, f"{prefix}/bin/vrnic", "run", "--", "/built/outside")
        self.assertEqual(output, "CQs: 1\n")

    def test_the_package_runs_perftest(self):
        inside = self.idle("vrnic-test-machine")
        output = run(*inside, *AS_USER, "vrnic", "run", "--", *sandbox.PERFTEST_ON_LOOPBACK)
        self.assertRegex(output, sandbox.PERFTEST_RESULT)
        self.assertEqual(run(*inside, "dpkg", "--verify", "vrnic"), "")
        for page in ("man1/vrnic.1.gz", "man8/vrnicd.8.gz"):
            self.assertIn(".SH OPTIONS", run(*inside, "zcat", f"/usr/share/man/{page}"))

    def test_another_prefix_runs_perftest_without_the_source(self):
        inside = self.idle(ELSEWHERE, "vrnic-test-machine")
        run(*inside, "dpkg", "--purge", "vrnic")  # Its libraries stay.
        vrnic = (*inside, *AS_USER, "/opt/elsewhere/bin/vrnic")
        output = run(*vrnic, "run", "--", *sandbox.PERFTEST_ON_LOOPBACK)
        self.assertRegex(output, sandbox.PERFTEST_RESULT)

    def test_an_outside_project_links_the_packaged_library(self):
        self.check_outside_project(self.idle(OUTSIDE, "vrnic-test-developer"), "/usr")

    def test_an_outside_project_links_the_library_of_another_prefix(self):
        inside = self.idle(OUTSIDE, ELSEWHERE, "vrnic-test-developer")
        run(*inside, "dpkg", "--purge", "libvrnic-dev", "vrnic")
        self.check_outside_project(inside, "/opt/elsewhere")


class Service(sandbox.TestCase):
    def setUp(self):
        # Without the capability, systemd would leave the unit's mount restrictions out.
        options = ("--network=none", "--systemd=always", "--cap-add=SYS_ADMIN")
        self.machine = ("podman", "exec", self.container(*options, "vrnic-test-machine"))
        wait_until(self.is_active, "vrnicd had started at boot")

    def is_active(self):
        return succeeds(*self.machine, "systemctl", "is-active", "vrnicd")

    def pid(self):
        return run(*self.machine, "systemctl", "show", "-P", "MainPID", "vrnicd").strip()

    def on_the_service(self, *command):
        variable = ("env", "VRNIC_RUNTIME_DIR=/run/vrnic")
        return run(*self.machine, *AS_USER, *variable, "vrnic", "run", "--", *command)

    def devices(self):
        return self.on_the_service("ls", "/sys/class/infiniband").split()

    def test_it_serves_other_users_from_its_confinement(self):
        verify = ("systemd-analyze", "verify", "--man=no")  # The container has no `man`.
        self.assertEqual(run(*self.machine, *verify, "vrnicd.service"), "")
        self.assert_unprivileged(run(*self.machine, "cat", f"/proc/{self.pid()}/status"))
        self.assertRegex(run(*self.machine, "cat", f"/proc/{self.pid()}/mounts"), r" / \w+ ro,")
        output = self.on_the_service(*sandbox.PERFTEST_ON_LOOPBACK)
        self.assertRegex(output, sandbox.PERFTEST_RESULT)

    def test_it_reloads_and_comes_back_after_a_crash(self):
        pid = self.pid()
        run(*self.machine, "sed", "-i", "s/^# devices:/devices:/", "/etc/vrnic/vrnicd.yaml")
        run(*self.machine, "systemctl", "reload", "vrnicd")
        wait_until(lambda: self.devices() == ["hns_0", "mlx5_0"], "the new device was there")
        self.assertEqual(self.pid(), pid)

        run(*self.machine, "sh", "-c", f"kill -KILL {pid}")
        wait_until(lambda: self.pid() not in (pid, "0") and self.is_active(), "it had restarted")
        self.assertEqual(self.devices(), ["hns_0", "mlx5_0"])

    def test_purging_stops_it_and_installing_starts_it(self):
        run(*self.machine, "dpkg", "--purge", "vrnic")
        self.assertFalse(self.is_active())
        left = run(*self.machine, "find", "/etc", "/run/", "/usr", "/var/lib", "-name", "vrnic*")
        self.assertEqual(left, "")
        run(*self.machine, "sh", "-c", "dpkg --install /packages/*.deb")
        self.assertTrue(self.is_active())
        self.assertEqual(self.devices(), ["mlx5_0"])
