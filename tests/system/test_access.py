"""Who may attach, open a device and administer the daemon, and how much a client may hold."""

import harness
import service

ALICE, BOB = 4001, 4002
NOT_PERMITTED = 5


class Users(service.ServiceTest):
    def setUp(self):
        super().setUp()
        self.require("ibv_devinfo", "ibv_rc_pingpong")

    def test_by_default_only_the_owner_attaches_even_in_an_open_folder(self):
        alice = self.other_user(ALICE)
        self.start_daemon()
        self.shell.runtime_dir.chmod(0o755)
        refused = alice.run("vrnic", "run", "--", "true", status=125)
        self.assertIn("Permission denied", refused.stderr)
        alice.run("vrnic", "device", "list", status=NOT_PERMITTED)
        self.assertIn("--socket-access", alice.run("vrnic", "doctor", status=1).stdout)

    def test_group_attaches(self):
        member = self.other_user(ALICE, groups=[harness.UID])
        self.start_daemon("--socket-access", "group")
        self.assertIn("mlx5_0", member.run("vrnic", "run", "--", "ibv_devinfo").stdout)
        self.other_user(BOB).run("vrnic", "run", "--", "true", status=125)

    def test_users_exchange_traffic_but_cannot_administer(self):
        alice, bob = (self.other_user(uid, shell=self.on_vrnic) for uid in (ALICE, BOB))
        self.start_daemon("--socket-access", "everyone")
        port = harness.free_port()
        server = alice.start("ibv_rc_pingpong", "-g", 0, "-c", "-n", 10, "-p", port)
        server.wait_for_listener(port)
        for shell in (bob, self.other_user(0)):
            for command in ("mr list", "qp list", "client list", "port down mlx5_0 1"):
                refused = shell.run("vrnic", *command.split(), status=NOT_PERMITTED)
                self.assertIn("owner", refused.stderr)
        self.assertEqual(len(self.shell.query("mr", "list")), 1)
        bob.run("ibv_rc_pingpong", "-g", 0, "-c", "-n", 10, "-p", port, "127.0.0.1")
        server.finish()
        bob.run("vrnic", "doctor")

    def test_admin_users_administer(self):
        alice, bob = self.other_user(ALICE), self.other_user(BOB)
        self.start_daemon(config=f"sockets: {{access: everyone, admin_users: [root, {ALICE}]}}")
        alice.run("vrnic", "port", "down", "mlx5_0", 1)
        self.other_user(0).run("vrnic", "port", "up", "mlx5_0", 1)
        bob.run("vrnic", "port", "down", "mlx5_0", 1, status=NOT_PERMITTED)

    def test_runtime_folder_may_be_mounted_read_only(self):
        self.require_user_namespaces()
        self.start_daemon("--socket-access", "everyone")
        script = 'mount -o bind,ro "$VRNIC_RUNTIME_DIR" "$VRNIC_RUNTIME_DIR" && exec "$@"'
        inside = self.other_user(
            ALICE,
            shell=self.shell.behind(
                "unshare", "-rm", "sh", "-c", script, "sh", "vrnic", "run", "--"
            ),
        )
        inside.pair("ibv_rc_pingpong", "-g", 0, "-c", "-n", 10)

    def test_only_allowed_users_open_a_device(self):
        self.start_daemon(config=f"devices: [mlx5, {{model: hns, allowed_users: [{ALICE}]}}]")
        self.on_vrnic.run("ibv_devinfo", "-d", "mlx5_0")
        self.on_vrnic.run("ibv_devinfo", "-d", "hns_0", status=None)
        doctor = {each["check"]: each for each in self.shell.query("doctor")}
        self.assertIn("allowed_users", doctor["hns_0"]["detail"])

        users = [ALICE, harness.UID]
        self.assertEqual(
            self.reload(f"devices: [mlx5, {{model: hns, allowed_users: {users}}}]"), ""
        )
        self.on_vrnic.run("ibv_devinfo", "-d", "hns_0")
        self.assertEqual(self.devices()["hns_0"]["allowed_users"], users)


class Quotas(service.ServiceTest):
    def test_each_client_has_its_own(self):
        self.start_daemon(config="quotas: {contexts: 3, pds: 2, cqs: 4, registered_bytes: 8K}")
        for _ in range(2):
            self.assertEqual(
                self.make("context 5", "pd 5", "cq 5", "mr 5"),
                ["context 2", "pd 1 ENOMEM", "cq 4 ENOMEM", "mr 2 ENOMEM"],
            )

    def test_freeing_makes_room(self):
        self.start_daemon(config="quotas: {contexts: 2, cqs: 1, registered_bytes: 4096}")
        for kind, free in (("context", "close_device"), ("cq", "destroy_cq"), ("mr", "dereg_mr")):
            made = self.make(f"{kind} 2", f"free {free}", f"{kind} 2")
            self.assertEqual([line.split()[1] for line in made], ["1", "1"])

    def test_reload_changes_them(self):
        self.require("ibv_srq_pingpong")
        self.start_daemon(config="quotas: {qps: 3}")
        refused = self.on_vrnic.run(
            "ibv_srq_pingpong", "-g", 0, "-q", 4, "-p", harness.free_port(), status=None
        )
        self.assertIn("Couldn't create QP[3]", refused.stderr)
        self.assertIn("quota of qps is 3", self.events("quota_reached")[0]["message"])
        self.assertEqual(self.reload("quotas: {qps: 4}"), "")
        self.on_vrnic.pair("ibv_srq_pingpong", "-g", 0, "-q", 4, "-n", 10)
