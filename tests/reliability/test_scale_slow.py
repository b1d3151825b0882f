"""64 devices and 256 client processes on one daemon, and what it does when descriptors run out."""

import resource

import couriers


class Scale(couriers.CourierTest):
    def start_within(self, descriptors, models):
        """The soft limit is the usual 1024 at most, which the daemon raises by itself."""
        self.require("prlimit")
        if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < descriptors:
            self.cannot_run(f"the hard limit of descriptors is below {descriptors}")
        self.shell = self.shell.behind("prlimit", f"--nofile={min(descriptors, 1024)}:{descriptors}")
        self.start_host("--shards", 4, models=models)

    def test_64_devices_and_256_clients_fit_in_8192_descriptors(self):
        self.start_within(8192, couriers.ROCE[:2])
        before = self.idle_footprint(self.daemon.pid)
        # A program starts more slowly the more devices there are, so both grow together.
        clients = []
        for number in range(1, 64):
            if number > 1:
                self.shell.run("vrnic", "device", "create", couriers.ROCE[number % 4])
            route = (f"127.0.{number}.1", f"127.0.{number - 1}.1")
            newcomers = [self.courier(route) for _ in range(8 if number == 1 else 4)]
            couriers.go_on(newcomers)
            clients += newcomers
        self.assertEqual(len(self.shell.query("client", "list")), 256)
        self.assertEqual(len({qp["device"] for qp in self.shell.query("qp", "list")}), 64)
        print(f"\nwith 256 clients: {couriers.footprint_of(self.daemon.pid)}")
        self.dismiss(clients)
        after = self.idle_footprint(self.daemon.pid)
        self.assertLessEqual(after.descriptors, before.descriptors + couriers.SLACK.descriptors)

    def test_client_that_finds_no_descriptor_fails_and_the_daemon_recovers(self):
        self.start_within(256, ["mlx5"])
        route = self.places * 2
        clients = []
        with self.assertRaisesRegex(AssertionError, "ended before it answered"):
            for _ in range(64):
                newcomer = self.courier(route)
                couriers.go_on([newcomer])
                clients.append(newcomer)
        self.assertGreater(len(clients), 2)
        for client in clients:
            client.finish()
        self.idle_footprint(self.daemon.pid)
        self.dismiss([self.courier(route)])
