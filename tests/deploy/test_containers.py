"""The image, the runtime volume and the CDI file, under podman."""

import json
import shutil
from pathlib import Path

import sandbox
from sandbox import run, succeeds, wait_until

# The seccomp profile stays the default one.
UNPRIVILEGED = (
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--read-only",
    "--read-only-tmpfs=false",
)
THROUGH_THE_VOLUME = (
    "--volume=runtime:/run/vrnic:ro",
    "--env=VRNIC_RUNTIME_DIR=/run/vrnic",
    "--env=LD_PRELOAD=/run/vrnic/libvrnic-preload.so",
)
PING = ("rping", "-c", "-v", "-V", "-C", 50, "-a")


def application(uid, *options):
    """The arguments of a container with nothing of vrnic in its image."""
    return (*UNPRIVILEGED, f"--user={uid}", *options, "vrnic-tools")


def inspect(container):
    return json.loads(run("podman", "inspect", container))[0]


def address_of(container):
    return inspect(container)["NetworkSettings"]["IPAddress"]


def await_listener(vrnic, address):
    wait_until(lambda: address in run(*vrnic, "client", "list", "--json"), "it listened")


class Image(sandbox.TestCase):
    def setUp(self):
        self.addCleanup(run, "podman", "volume", "rm", "runtime")
        self.daemon = self.container(
            *UNPRIVILEGED, "--network=none", "--volume=runtime:/run/vrnic", "vrnic"
        )
        self.vrnic = ("podman", "exec", self.daemon, "vrnic")
        wait_until(self.is_healthy, "the daemon was healthy")
        self.server, self.client = (
            self.container(*application(uid, *THROUGH_THE_VOLUME), "sleep", "inf")
            for uid in (20001, 20002)
        )
        self.address = address_of(self.server)

    def check_rping(self):
        run("podman", "exec", "--detach", self.server, "rping", "-s", "-a", self.address)
        await_listener(self.vrnic, f"{self.address}:7174")
        self.assert_pings(run("podman", "exec", self.client, *PING, self.address), 50)

    def is_healthy(self):
        return succeeds("podman", "healthcheck", "run", self.daemon)

    def test_two_unprivileged_containers_run_rping_and_perftest_through_a_third(self):
        for container in (self.daemon, self.server, self.client):
            self.assert_unprivileged(run("podman", "exec", container, "cat", "/proc/1/status"))
        self.check_rping()
        for program in ("ib_write_bw", "ib_read_bw", "ib_send_bw"):
            with self.subTest(program):
                perftest = (program, "-F", "-x", 3, "-n", 200)
                serve = ("podman", "exec", self.server)
                server = sandbox.background(self.addCleanup, *serve, *perftest)
                run(*serve, "sh", "-c", sandbox.AWAIT_PERFTEST)
                output = run("podman", "exec", self.client, *perftest, self.address)
                self.assertRegex(output, sandbox.PERFTEST_RESULT)
                self.assertEqual(server.wait(sandbox.PATIENCE), 0)

    def test_applications_outlive_a_restart_of_the_daemon(self):
        run("podman", "stop", self.daemon)
        self.assertEqual(inspect(self.daemon)["State"]["ExitCode"], 0)
        orphan = sandbox.attempt("podman", "exec", self.client, "ibv_devinfo")
        self.assertIn("no vrnicd answers in /run/vrnic", orphan.stderr)
        run("podman", "start", self.daemon)
        wait_until(self.is_healthy, "the daemon was healthy again")
        self.check_rping()

    def test_only_the_daemons_own_container_may_change_devices(self):
        change = ("port", "down", "mlx5_0", 1)
        other = ("podman", "run", "--rm", "--network=none", "--entrypoint=vrnic", *THROUGH_THE_VOLUME)
        for user in (0, 10001):
            refusal = sandbox.attempt(*other, f"--user={user}", "vrnic", *change)
            self.assertEqual(refusal.returncode, 5, refusal.stderr)
        run(*self.vrnic, *change)

    def test_the_health_check_fails_without_a_way_in(self):
        run("podman", "exec", self.daemon, "rm", "/run/vrnic/attach.sock")
        self.assertFalse(self.is_healthy())


class Cdi(sandbox.TestCase):
    def mount(self, folder, *arguments):
        Path(folder).mkdir(exist_ok=True)
        run("mount", *arguments, folder)
        self.addCleanup(run, "umount", "--lazy", folder)

    def test_containers_need_only_name_the_device(self):
        # As on a machine with the package: the library is in /usr/lib, and /run is noexec.
        library = sandbox.new_folder()
        shutil.copy(sandbox.PREFIX / "lib/libvrnic-preload.so", library)
        self.mount("/usr/lib", "-t", "overlay", "-o", f"lowerdir={library}:/usr/lib", "overlay")
        self.mount("/run/vrnic", "-t", "tmpfs", "-o", "noexec,mode=755", "tmpfs")
        shutil.copytree(sandbox.PREFIX / "share/vrnic/cdi", "/run/cdi")
        config = sandbox.SOURCE / "deploy/debian/vrnicd.yaml"
        vrnicd = (sandbox.PREFIX / "bin/vrnicd", "--runtime-dir", "/run/vrnic", "--config", config)
        sandbox.background(self.addCleanup, *vrnicd)
        vrnic = ("env", "VRNIC_RUNTIME_DIR=/run/vrnic", sandbox.PREFIX / "bin/vrnic")
        run(*vrnic, "ready", "--wait", 60)

        # Only a container's own command gets CDI's variables, not one that `podman exec` starts.
        device = "--device=rdma/vrnic=all"
        server = self.container(*application(20001, device), "rping", "-s")
        await_listener(vrnic, ":7174")
        client = ("podman", "run", "--rm", *application(20002, device))
        self.assert_pings(run(*client, *PING, address_of(server)), 50)
