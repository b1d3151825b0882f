"""What a daemon has only so many of."""

import contextlib
import socket
import time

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

    def test_devices_and_faults(self):
        self.start_host(models=["mlx5"] * 256)
        self.assertIn("256", self.shell.run("vrnic", "device", "create", "hns", status=1).stderr)
        add = ("vrnic", "fault", "add")
        self.shell.run(*add, *["drop:device=mlx5_0"] * 1024)
        self.assertIn("1024", self.shell.run(*add, "drop", status=1).stderr)
