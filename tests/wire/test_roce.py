"""Stock programs between two daemons, on RoCEv2."""

import socket

import network
import programs


class TwoDaemons(network.TestCase):
    def setUp(self):
        super().setUp()
        self.left, self.right = self.machines = self.two_machines()

    def tearDown(self):
        for machine in self.machines:
            device = machine.device()
            self.assertGreater(device["counters"]["received_packets"], 0)
            self.assertEqual(device["errors"], {})
            self.assertNotIn("bad_icrc", device["drops"])

    def test_rping(self):
        for kind in ("ipv4", "ipv6", "link_local"):
            with self.subTest(kind):
                programs.rping(self, *self.machines, kind=kind)

    def test_pingpongs(self):
        for kind in ("ipv4", "ipv6"):
            for service in ("rc", "uc", "ud", "srq"):
                with self.subTest(kind=kind, service=service):
                    size = 1024 if service == "ud" else 5000
                    programs.pingpong(self, *self.machines, service, "-s", size, kind=kind)

    def test_perftest(self):
        for program in (*programs.BANDWIDTH, "ib_atomic_bw"):
            with self.subTest(program):
                programs.perftest(self, *self.machines, program)
        programs.perftest(self, *self.machines, "ib_write_bw", kind="ipv6")

    def test_xrc(self):
        self.remove_xrc_files_afterwards()
        command = ("ibv_xsrq_pingpong", "-n", 50, "-s", 5000)
        for side in programs.finish(*programs.start_by_gid(*self.machines, command, "-g")):
            self.assertIn("success", side.stdout)

    def test_multicast(self):
        self.require("mckey", "stdbuf")
        runs = []
        # It sleeps for three seconds after joining, so the two directions run side by side.
        for group, kind, ends in (
            ("239.255.0.1", "ipv4", self.machines),
            ("ff0e::1:2", "ipv6", self.machines[::-1]),
        ):
            receiver, sender = (("mckey", "-m", group, "-b", getattr(end, kind)) for end in ends)
            listener = ends[0].start("stdbuf", "-oL", *receiver)
            listener.wait_for_output("joined dgid")
            runs.append((listener, ends[1].start(*sender, "-s")))
        for run in runs:
            for side in programs.finish(*run):
                self.assertIn("data transfers complete", side.stdout)


class Models(network.TestCase):
    def test_different_cards_understand_each_other(self):
        for models in (("mlx4", "hns"), ("erdma:protocol=roce_v2", "mlx5")):
            with self.subTest(models):
                machines = self.two_machines(*models)
                programs.rping(self, *machines)
                programs.rping(self, *reversed(machines))


class Mtu(network.TestCase):
    def test_the_path_mtu_follows_the_interface(self):
        left, right = self.two_machines()
        for interface, path in ((9000, 4096), (2144, 2048), (2143, 1024)):
            with self.subTest(interface):
                for machine in (left, right):
                    machine.configure(f"link set eth0 mtu {interface}")
                    self.assertRegex(machine.run("ibv_devinfo").stdout, rf"active_mtu:\s+{path} ")
                programs.rping(self, left, right, count=3, size=20000, kind="ipv6")
                self.assertNotIn("over_interface_mtu", left.device()["drops"])

    def test_a_packet_that_is_too_long_for_its_route_is_counted(self):
        left, right = self.two_machines()
        right.configure(f"route add {left.ipv4} dev eth0 mtu lock 1000")
        programs.start_pingpong(left, right, "rc", 1)
        right.wait_for_drop("over_interface_mtu")


class Dc(network.TestCase):
    def test_it_stays_off_the_wire_and_says_so(self):
        left, right = self.two_machines()
        command = ("ib_write_bw", "-F", "-c", "DC", "-n", 5, "-u", 8)
        _, client = programs.start_by_gid(left, right, command, "-x")
        self.assertRaises(AssertionError, client.finish)
        self.assertIn("DC reaches only the devices of this daemon", right.run("vrnic", "explain").stdout)
        self.assertEqual(left.device()["counters"]["received_packets"], 0)


class Containers(network.TestCase):
    def test_a_daemon_outside_a_namespace_uses_that_namespaces_network(self):
        left, right = self.cable()
        self.outside.start_daemon()
        left.use_daemon_of(self.outside)
        right.start_daemon()
        programs.rping(self, left, right)
        programs.rping(self, right, left, kind="ipv6")
        programs.pingpong(self, left, right, "ud")
        self.assertEqual(self.outside.device()["counters"]["sent_packets"], 0)

    def test_a_confined_daemon_keeps_other_namespaces_off_the_wire(self):
        config = self.folder / "vrnicd.yaml"
        config.write_text("version: 1\nwire: true\nconfine_wire: true\n")
        config.chmod(0o644)
        for model in ("mlx5", "erdma"):
            with self.subTest(model):
                left, right = self.cable()
                options = ("--config", config, "--model", model)
                left.environment = self.private_host(*options, shell=left).environment
                right.start_daemon(model)
                self.assertTrue(left.query("server", "show")["confine_wire"])
                self.assertFalse(right.query("server", "show")["confine_wire"])
                programs.rping(self, left, right)

                inside = self.new_machine(3)
                inside.configure(f"address add {inside.ipv4}/32 dev lo")
                inside.environment = left.environment
                server = inside.serve("rping", "-s", "-C", 1)
                self.assertEqual(inside.run("ss", "-Hlntu").stdout, "")
                programs.finish(server, left.start("rping", "-c", "-a", inside.ipv4, "-C", 1))

    def test_nothing_leaves_or_is_heard_while_wire_is_off(self):
        left, right = self.cable()
        left.start_daemon()
        right.environment = self.private_host(shell=right).environment
        left.filter_arrivals("udp dport 4791 counter")
        left.serve("rping", "-s")
        right.run("rping", "-c", "-a", left.ipv4, "-C", 1, status=None)
        self.assertEqual(left.counted_arrivals(), 0)
        self.assertEqual(right.run("ss", "-Hlntu").stdout, "")


class TakenPort(network.TestCase):
    def test_the_daemon_names_it(self):
        machine = self.new_machine(1)
        machine.start_daemon()
        second = machine.run("vrnic", "run", "--private", "--wire", "--", "true", status=125)
        self.assertIn("UDP port 4791", second.stderr)

    def test_a_client_in_another_namespace_is_told_and_the_daemon_goes_on(self):
        self.outside.start_daemon()
        machine = self.new_machine(1)
        (squatter,) = machine.sockets(socket.AF_INET, socket.SOCK_DGRAM)
        squatter.bind(("0.0.0.0", 4791))
        machine.environment = self.outside.environment
        self.assertIn("UDP port 4791", machine.run("ibv_devinfo", status=None).stderr)
        squatter.close()
        self.assertIn("mlx5_0", machine.run("ibv_devinfo").stdout)
