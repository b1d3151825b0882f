"""Faults under stock programs, from the command line, and as the manual shows them."""

import re
import shutil
import signal

import harness

DOCS = harness.SOURCE / "docs"
PINGPONG = ("ibv_rc_pingpong", "-g", 0, "-c")


class FaultTest(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.require("ibv_rc_pingpong", "rping")

    def start_pingpong(self, server, client, *options):
        port = harness.free_port()
        first = server.start(*PINGPONG, *options, "-p", port)
        first.wait_for_listener(port)
        return first, client.start(*PINGPONG, *options, "-p", port, "127.0.0.1")

    def serve_rping(self, host, *options):
        server = host.start("rping", "-s", "-a", "127.0.0.1", *options)
        server.wait_until(
            lambda: any(each["listeners"] for each in host.query("client", "list")), "it listened"
        )
        return server


class StockPrograms(FaultTest):
    def test_pingpong_survives_loss(self):
        host = self.private_host("--fault", "drop:rate=0.05,seed=1")
        for side in host.pair(*PINGPONG, "-n", 50):
            self.assertIn("50 iters in", side.stdout)
            self.assertNotIn("invalid data", side.stdout)
        device = host.query("device", "show", "mlx5_0")
        self.assertGreater(device["counters"]["retransmissions"], 0)
        self.assertEqual(device["drops"]["injected"], host.query("fault", "list")[0]["hits"])

    def test_pingpong_cannot_register(self):
        run = ("vrnic", "run", "--private", "--fault", "verb:name=reg_mr,errno=ENOMEM", "--")
        self.assertIn("Couldn't register MR", self.shell.run(*run, *PINGPONG, status=1).stderr)

    def test_xrc_and_ethernet_verbs_fail(self):
        self.require("ibv_xsrq_pingpong", "raw_ethernet_bw")
        self.remove_xrc_files_afterwards()
        macs = ("-B", "02:00:00:00:00:0b", "-E", "02:00:00:00:00:0a")
        for verb, complaint, *command in (
            ("open_xrcd", "Couldn't Open the XRC Domain", "ibv_xsrq_pingpong", "-g", 0),
            ("create_flow", "Couldn't attach QP", "raw_ethernet_bw", "--server", "-F", *macs),
        ):
            run = ("vrnic", "run", "--private", "--fault", f"verb:name={verb}", "--")
            self.assertIn(complaint, self.shell.run(*run, *command, status=1).stderr)

    def test_pingpong_reports_the_status(self):
        host = self.private_host()
        fault = "completion:status=RETRY_EXC_ERR,after=100"
        faulty = host.behind("vrnic", "run", "--fault", fault, "--")
        _, client = self.start_pingpong(host, faulty)
        self.assertIn("transport retry counter exceeded (12)", client.finish(1).stderr)

    def test_rdma_cm_gives_the_errno(self):
        run = ("vrnic", "run", "--private", "--fault", "verb:name=rdma_listen,errno=EADDRINUSE")
        refused = self.shell.run(*run, "--", "rping", "-s", "-a", "127.0.0.1", status=None)
        self.assertIn("rdma_listen: Address already in use", refused.stderr)

    def test_rping_survives_a_slow_and_lossy_stream(self):
        faults = ("delay:time=1ms,jitter=1ms", "throttle:rate=100mbit", "drop:after=9,count=1")
        options = [f"--fault={fault}" for fault in faults]
        host = self.private_host("--model", "erdma", *options)
        server = self.serve_rping(host, "-V", "-C", 10)
        client = host.run("rping", "-c", "-a", "127.0.0.1", "-V", "-v", "-C", 10)
        self.assertEqual(client.stdout.count("ping data: rdma-ping-"), 10)
        server.finish()

    def test_new_stream_waits_for_the_end_of_a_partition(self):
        host = self.private_host("--model", "erdma", "--fault", "partition:opcode=cm")
        server = self.serve_rping(host, "-C", 1)
        client = host.start("rping", "-c", "-a", "127.0.0.1", "-C", 1)
        client.wait_until(lambda: host.query("fault", "list")[0]["hits"] >= 2, "it tried again")
        self.assertEqual(len(host.query("qp", "list")), 1)
        host.run("vrnic", "fault", "clear")
        client.finish()
        server.finish()


class SharedDaemon(FaultTest):
    def setUp(self):
        super().setUp()
        self.host = self.private_host()

    def test_faults_of_a_run_touch_only_its_processes_and_end_with_it(self):
        for ending in (None, signal.SIGKILL):
            run = ("vrnic", "run", "--fault", "verb:name=query_port", "--")
            inner = "! vrnic run -- ibv_devinfo && echo refused && exec cat"
            holder = self.host.start(*run, "sh", "-c", inner)
            holder.wait_for_output("refused")
            self.assertIn("PORT_ACTIVE", self.host.run("ibv_devinfo").stdout)
            (fault,) = self.host.query("fault", "list")
            self.assertEqual((fault["kind"], fault["state"]), ("verb", "active"))
            self.assertNotEqual(fault["run"], 0)
            if ending:
                holder.signal(ending)
            holder.finish(-ending if ending else 0)
            harness.wait_until(lambda: not self.host.query("fault", "list"), "it was cleared")

    def test_fault_of_a_whole_port_needs_to_be_meant(self):
        refused = self.host.run("vrnic", "run", "--fault", "port_down", "--", "true", status=125)
        self.assertRegex(refused.stderr, "--private.*client=all")
        meant = self.host.run("vrnic", "run", "--fault=port_down:client=all", "--", "ibv_devinfo")
        self.assertIn("PORT_DOWN", meant.stdout)
        self.assertEqual(self.host.query("port", "list")[0]["state"], "active")

    def test_fault_that_never_fired_is_reported(self):
        run = ("vrnic", "run", "--fault", "drop", "--fault", "verb:name=open_device")
        told = self.host.run(*run, "--", "sh", "-c", "! ibv_devinfo").stderr
        self.assertEqual(re.findall(r"the fault (\S+) never fired", told), ["drop"])
        self.host.run(*run, "--require-hits", "--", "true", status=1)

    def test_add_list_and_clear(self):
        added = self.host.query("fault", "add", "drop:rate=0.5", "ecn")
        manual = (DOCS / "faults.md").read_text()
        self.assertEqual(
            added[0],
            dict(id=1, spec="drop:rate=0.5", kind="drop", state="active", seen=0, hits=0, run=0),
        )
        for field in added[0]:
            self.assertIn(f"`{field}`", manual)
        refused = self.host.run("vrnic", "fault", "add", "fatal", "dorp", status=1)
        self.assertRegex(refused.stderr, "unknown fault 'dorp'.*drop, duplicate")
        self.assertEqual(self.host.query("fault", "list"), added)
        self.assertRegex(self.host.run("vrnic", "fault", "clear", 2).stdout, r"2 +ended +0 +0 +ecn")
        self.assertEqual([fault["id"] for fault in self.host.query("fault", "clear")], [1])


class Scenarios(FaultTest):
    SAMPLE = (DOCS / "examples/outage.yaml").read_text()

    def write(self, text):
        (self.folder / "outage.yaml").write_bytes(text.encode())
        (self.folder / "outage.yaml").chmod(0o644)

    def test_steps_come_at_their_times(self):
        self.assertIn(self.SAMPLE, (DOCS / "faults.md").read_text())
        self.write("\ufeff" + self.SAMPLE.replace("\n", "\r\n"))
        host = self.private_host()
        self.addCleanup(host.run, "vrnic", "fault", "clear")
        watcher = host.start("stdbuf", "-oL", "ibv_asyncwatch")
        watcher.wait_for_output("async event FD")
        added = host.query("fault", "add", "--scenario", "outage.yaml")
        self.assertEqual([fault["state"] for fault in added], ["active", "scheduled", "scheduled"])
        watcher.wait_for_output("IBV_EVENT_PORT_ACTIVE")
        self.assertEqual(re.findall(r"IBV_EVENT_(\w+)", watcher.stdout), ["PORT_ERR", "PORT_ACTIVE"])
        harness.wait_until(
            lambda: [each["state"] for each in host.query("fault", "list")[1:]] == ["ended", "active"],
            "the last step began",
        )

    def test_wrong_scenario_is_refused_whole_with_its_line(self):
        host = self.private_host()
        for old, new, sentence in (
            ("version: 1", "version: 2", r":1: .*version: 1"),
            ("until:", "untill:", r":5: .*untill.*until"),
            ("500ms", "100ms", r":6: `until` must be later"),
            ("200ms", "soon", r":4: .*soon"),
            ("RETRY_EXC_ERR", "RETRY", r":8: unknown status 'RETRY'.*RETRY_EXC_ERR"),
            ("mlx5_0", "mlx5_3", r":6: there is no device 'mlx5_3'.*mlx5_0"),
        ):
            with self.subTest(new):
                self.write(self.SAMPLE.replace(old, new))
                run = ("vrnic", "fault", "add", "--scenario", "outage.yaml")
                self.assertRegex(host.run(*run, status=None).stderr, "outage.yaml" + sentence)
                self.assertEqual(host.query("fault", "list"), [])


class Manual(harness.TestCase):
    def test_walk_through_prints_what_it_shows(self):
        self.require("cc")
        for example in (DOCS / "examples").iterdir():
            shutil.copy(example, self.folder)
        page = (DOCS / "testing-failover.md").read_text()
        blocks = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
        steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", blocks, re.M)
        self.assertEqual(len(steps), page.count("\n$ "))
        for command, shown in steps:
            printed = self.shell.run("sh", "-c", f"exec 2>&1\n{command}").stdout
            for line in shown.splitlines():
                self.assertIn(line, printed.splitlines(), command)
            self.assertEqual("FAILED" in printed, "FAILED" in shown, printed)
