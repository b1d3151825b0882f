"""Newer software from conda-forge: rdma-core, UCX, Open MPI and grpcurl, installed once in build/."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import harness
import service
from test_rdma_cm import LOOPBACK, CmTest

PREFIX = harness.BUILD / "conda"
PACKAGES = ("rdma-core=65", "ucx=1.22", "openmpi=5.0", "grpcurl")
READ_ONLY = {"GetServer", "GetStatistics"} | {
    f"List{things}" for things in "Clients Cqs Devices Faults Flows Models Qps Srqs".split()
}
DEVICE = "mlx5_0:1"
MESSAGE_TESTS = (("am_lat", 64), ("am_bw", 1024))
RDMA_TESTS = (("put_bw", 65536), ("get", 65536))


def install():
    """Returns why the packages cannot be had, or None."""
    done = PREFIX / "installed"
    if done.exists() and done.read_text().split() == list(PACKAGES):
        return None
    if not shutil.which("micromamba"):
        return "micromamba is not installed, and is needed for conda-forge's packages"
    shutil.rmtree(PREFIX, ignore_errors=True)
    options = ("-y", "-q", "--override-channels", "-c", "conda-forge")
    subprocess.run(["micromamba", "create", *options, "-p", PREFIX, *PACKAGES], check=True)
    done.write_text(" ".join(PACKAGES))
    return None


class CondaTest(harness.TestCase):
    def setUp(self):
        super().setUp()
        if obstacle := install():
            self.cannot_run(obstacle)
        # The packages cannot be moved, so if they lie where only root can reach, root runs them.
        if subprocess.run(["test", "-x", PREFIX / "bin"], **harness.AS_USER).returncode != 0:
            harness.AS_USER.clear()
        host = self.private_host()
        self.host = host.with_variables(PATH=f"{PREFIX}/bin:{host.environment['PATH']}")


class Grpcurl(CondaTest, service.ServiceTest):
    def setUp(self):
        super().setUp()
        self.copy_credentials()
        self.start_daemon(config=service.REMOTE)
        self.address = self.shell.query("server", "show")["listen_address"]

    def grpcurl(self, token, *arguments, data="{}", status=0):
        header = ("-H", f"authorization: Bearer {token}") if token else ()
        options = ("-cacert", "ca.pem", *header, "-d", data, self.address)
        return self.shell.run(PREFIX / "bin/grpcurl", *options, *arguments, status=status)

    def test_it_finds_the_api_by_reflection(self):
        made = self.grpcurl(
            service.ADMIN_TOKEN, "vrnic.v1.Admin/CreateDevice", data='{"model": "hns"}'
        )
        self.assertEqual(json.loads(made.stdout)["device"]["name"], "hns_0")
        local = ("-plaintext", f"unix://{self.shell.runtime_dir}/control.sock")
        self.assertIn(
            "vrnic.v1.Verbs", self.shell.run(PREFIX / "bin/grpcurl", *local, "list").stdout
        )
        self.assertIn("Unauthenticated", self.grpcurl(None, "list", status=None).stderr)

    def test_read_only_role_is_refused_every_call_but_these(self):
        token = service.READ_ONLY_TOKEN
        services = set(self.grpcurl(token, "list").stdout.split())
        allowed = set()
        for_clients = {"vrnic.v1.Verbs", "vrnic.v1.ConnectionManager", "vrnic.v1.Relay"}
        for name in services - for_clients:
            for method in (
                self.grpcurl(token, "list", name).stdout.split() if "vrnic" in name else ()
            ):
                call = self.grpcurl(
                    token, method, status=0 if method.split(".")[-1] in READ_ONLY else None
                )
                if "PermissionDenied" not in call.stderr:
                    allowed.add(method.split(".")[-1])
        self.assertEqual(allowed, READ_ONLY)


class RdmaCore(CondaTest):
    def test_devinfo(self):
        report = self.host.run(PREFIX / "bin/ibv_devinfo", "-v").stdout
        for text in ("mlx5_0", "PORT_ACTIVE", "RoCE v2"):
            self.assertIn(text, report)

    def test_pingpongs(self):
        for kind, *options in (["rc"], ["rc", "-e"], ["rc", "-N"], ["uc"], ["ud"], ["srq"]):
            with self.subTest(kind=kind, options=options):
                program = PREFIX / f"bin/ibv_{kind}_pingpong"
                for end in self.host.pair(program, "-g", 0, "-c", "-n", 200, *options):
                    self.assertIn("200 iters", end.stdout)
                    self.assertNotIn("invalid data", end.stdout)


class RdmaCm(CondaTest, CmTest):
    def test_rping(self):
        for address in (LOOPBACK, "::1"):
            self.rping(address, program=PREFIX / "bin/rping")

    def test_ucmatose_and_udaddy(self):
        for program in (PREFIX / "bin/ucmatose", PREFIX / "bin/udaddy"):
            server = self.serve(program, "-b", LOOPBACK)
            for side in (self.host.run(program, "-s", LOOPBACK), server.finish()):
                self.assertIn("return status 0", side.stdout)


class Ucx(CondaTest):
    def perftest(self, transport, *tests):
        for test, size in tests:
            with self.subTest(test=test):
                before = self.host.counters()["received_bytes"]
                layout = "bcopy" if size < 4096 else "zcopy"
                options = ("-t", test, "-s", size, "-D", layout, "-n", 500, "-w", 10)
                _, client = self.host.pair("ucx_perftest", "-d", DEVICE, "-x", transport, *options)
                self.assertIn("Final:", client.stdout)
                self.assertGreaterEqual(self.host.counters()["received_bytes"] - before, 500 * size)

    def test_rc_verbs(self):
        self.perftest("rc_verbs", *MESSAGE_TESTS, *RDMA_TESTS)

    def test_rc_mlx5(self):
        self.perftest("rc_mlx5", *MESSAGE_TESTS, *RDMA_TESTS)

    def test_dc_mlx5(self):
        self.perftest("dc_mlx5", *MESSAGE_TESTS, *RDMA_TESTS)

    def test_ud_verbs(self):
        self.perftest("ud_verbs", *MESSAGE_TESTS)

    def test_ud_mlx5(self):
        self.perftest("ud_mlx5", *MESSAGE_TESTS)

    def test_program_under_its_memory_hooks(self):
        guest = shutil.copy(harness.BUILD / "bin/host_plain", self.folder)
        hooked = f"{self.host.environment['LD_PRELOAD']}:{PREFIX}/lib/libucs.so.0"
        self.assertEqual(self.host.with_variables(LD_PRELOAD=hooked).run(guest).stdout, "moved 0\n")


class OpenMpi(CondaTest):
    def test_collectives_over_ucx(self):
        program = self.folder / "collectives"
        source = Path(__file__).with_name("collectives.c")
        subprocess.run(
            [PREFIX / "bin/mpicc", "-O1", "-Wl,--allow-shlib-undefined", source, "-o", program],
            env=os.environ | {"OMPI_CC": "cc"},
            check=True,
        )
        for transports in ("rc_verbs,ud_verbs,self", "rc_mlx5,ud_mlx5,self"):
            with self.subTest(transports=transports):
                before = self.host.counters()["received_bytes"]
                host = self.host.with_variables(UCX_TLS=transports, UCX_NET_DEVICES=DEVICE)
                ranks = ("-n", 4, "--oversubscribe", "--bind-to", "none", "--allow-run-as-root")
                only_ucx = ("--mca", "pml", "ucx", "--mca", "btl", "self")
                collectives = ("--mca", "coll", "basic,tuned,libnbc,self")
                result = host.run("mpirun", *ranks, *only_ucx, *collectives, program)
                self.assertIn("4 ranks, 0 mistakes", result.stdout)
                # The largest all-to-all alone: 12 messages of 2 MiB.
                self.assertGreater(self.host.counters()["received_bytes"] - before, 24 << 20)
