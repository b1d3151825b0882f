"""What a daemon has only so many of."""

import contextlib
import socket
import time
from pathlib import Path

import couriers
import harness
import watching


class Limits(couriers.CourierTest):
    def test_silent_http_callers_cannot_take_the_daemons_descriptors(self):
        port = harness.free_port()
        self.start_host("--http", f"127.0.0.1:{port}", models=["mlx5"])
        before = couriers.footprint_of(self.daemon.pid).descriptors
        with contextlib.ExitStack() as callers:
            for _ in range(150):
                caller = callers.enter_context(socket.socket())
                caller.setblocking(False)
                caller.connect_ex(("127.0.0.1", port))
                time.sleep(0.002)
            self.assertLess(couriers.footprint_of(self.daemon.pid).descriptors, before + 70)
        self.assertEqual(watching.fetch(port, "/healthz").status, 200)

    def test_programs_that_pause_give_back_the_threads_of_their_relays(self):
        def grpc_threads():
            names = []
            for name in Path(f"/proc/{self.daemon.pid}/task").glob("*/comm"):
                with contextlib.suppress(OSError):
                    names.append(name.read_text())
            return names.count("grpcpp_sync_ser\n")

        self.start_host()
        programs = [self.courier(route) for route in self.routes()]
        couriers.go_on(programs)
        harness.wait_until(lambda: 1 <= grpc_threads() <= 2, "only gRPC's pollers were left")
        self.dismiss(programs)

    def test_devices_and_faults(self):
        self.start_host(models=["mlx5"] * 256)
        self.assertIn("256", self.shell.run("vrnic", "device", "create", "hns", status=1).stderr)
        add = ("vrnic", "fault", "add")
        self.shell.run(*add, *["drop:device=mlx5_0"] * 1024)
        self.assertIn("1024", self.shell.run(*add, "drop", status=1).stderr)
