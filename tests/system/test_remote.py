"""Remote control: vrnicd --listen and vrnic --server."""

import socket

import harness
import service

NO_DAEMON, NOT_PERMITTED = 3, 5
CHANGES = (
    "port down mlx5_0 1",
    "port set mlx5_0 1 --mtu 256",
    "gid add mlx5_0 1 127.9.9.9",
    "gid delete mlx5_0 1 127.0.0.1",
    "device create hns",
    "device delete mlx5_0",
    "client disconnect 1",
    "qp pause mlx5_0 1",
    "fault add drop:rate=0.5",
    "fault clear",
)


def certificate(name):
    return ("--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key")


class RemoteTest(service.ServiceTest):
    def setUp(self):
        super().setUp()
        self.copy_credentials()
        self.far = self.shell.with_variables(VRNIC_RUNTIME_DIR=self.folder / "nowhere")

    def address(self):
        return self.shell.query("server", "show")["listen_address"]

    def remote(self, *options, tls=True):
        trust = ("--tls-ca", "ca.pem") if tls else ()
        return self.far.behind("vrnic", "--server", self.address(), *trust, *options)

    def port_state(self):
        return self.shell.query("port", "show", "mlx5_0", 1)["state"]


class WithTls(RemoteTest):
    def setUp(self):
        super().setUp()
        self.start_daemon(config=service.REMOTE)

    def test_admin_token_or_certificate_changes_the_daemon(self):
        self.remote("--token-file", "admin.token").run("port", "down", "mlx5_0", 1)
        self.assertEqual(self.port_state(), "down")
        self.remote(*certificate("operator")).run("port", "up", "mlx5_0", 1)
        self.assertEqual(self.port_state(), "active")
        self.assertEqual(len(self.events("admin_change")), 2)

    def test_options_may_follow_the_command_or_come_from_the_environment(self):
        far = self.far.with_variables(VRNIC_TLS_CA="ca.pem", VRNIC_TOKEN=service.ADMIN_TOKEN)
        self.assertEqual(far.query("mr", "list", "--server", self.address()), [])
        far = far.with_variables(VRNIC_SERVER=self.address())
        self.assertEqual([each["result"] for each in far.query("doctor")], ["ok", "ok"])
        inside = far.run(
            "vrnic", "run", "--private", "--model", "hns", "--", "vrnic", "port", "list"
        )
        self.assertIn("hns_0", inside.stdout)

    def test_no_credential_or_a_wrong_one_is_refused(self):
        (self.folder / "wrong.token").write_text(service.ADMIN_TOKEN[:-1] + "!")
        for remote, status, cause in (
            (self.remote(), NOT_PERMITTED, "wants a token or a certificate"),
            (self.remote("--token-file", "wrong.token"), NOT_PERMITTED, "does not know this token"),
            (self.remote(*certificate("stranger")), NOT_PERMITTED, "no role for .*stranger"),
            (self.remote(*certificate("rogue")), None, "certificate"),
            (self.remote("--token-file", "admin.token", tls=False), NO_DAEMON, "TLS"),
        ):
            for command in ("server show", "device list", CHANGES[0]):
                self.assertRegex(remote.run(*command.split(), status=status).stderr, cause)
        self.assertEqual(self.port_state(), "active")
        self.assertNotIn(service.ADMIN_TOKEN[:-1], self.daemon.stderr)

    def test_daemon_that_the_authority_does_not_vouch_for_is_not_trusted(self):
        remote = self.remote("--tls-ca", "rogue.pem", "--token-file", "admin.token", tls=False)
        remote.run(*CHANGES[0].split(), status=NO_DAEMON)
        self.assertEqual(self.port_state(), "active")

    def test_read_only_credential_looks_but_changes_nothing(self):
        before = self.shell.query("port", "list")
        for credential in (("--token-file", "read-only.token"), certificate("watcher")):
            remote = self.remote(*credential)
            for noun in ("device", "gid", "client", "qp", "cq", "srq", "model", "fault"):
                remote.run(noun, "list")
            for command in (*CHANGES, "mr list", "explain", "trace"):
                refused = remote.run(*command.split(), status=NOT_PERMITTED)
                self.assertIn("read-only", refused.stderr)
        self.assertEqual(self.shell.query("port", "list"), before)

    def test_reload_replaces_a_token(self):
        address = self.address()
        (self.folder / "old.token").write_text(service.ADMIN_TOKEN)
        (self.folder / "admin.token").write_text("a-token-for-the-new-year")
        self.assertEqual(self.reload(), "")
        self.assertEqual(self.address(), address)
        self.remote("--token-file", "old.token").run("device", "list", status=NOT_PERMITTED)
        self.remote("--token-file", "admin.token").run("device", "list")

    def test_reloading_does_not_jam_with_remote_changes(self):
        script = 'for i in $(seq 15); do "$@" device create hns; "$@" device delete hns_0; done; :'
        remote = self.remote(*certificate("operator")).prefix
        changers = [self.far.start("sh", "-c", script, "sh", *remote) for _ in range(2)]
        for turn in range(20):
            self.assertEqual(self.reload(service.REMOTE.replace("watcher", f"watcher{turn}")), "")
        for changer in changers:
            changer.finish()

    def test_withdrawn_credential_loses_its_stream(self):
        trace = self.remote(*certificate("operator")).start("trace", "--json")
        trace.wait_until(lambda: self.make("pd 1") and trace.stdout, "it traced a verb")
        self.assertEqual(self.reload(service.REMOTE.replace("operator", "successor")), "")
        trace.wait(status=None)

    def test_reload_to_a_port_in_use_keeps_the_listener_and_the_devices(self):
        address = self.address()
        with socket.create_server(("127.0.0.1", 0)) as taken:
            moved = service.REMOTE.replace(":0", f":{taken.getsockname()[1]}")
            self.assertIn("cannot listen", self.reload(moved + "devices: [hns]"))
        self.assertEqual(self.address(), address)
        self.assertIn("mlx5_0", self.remote(*certificate("watcher")).run("device", "list").stdout)


class FromFlags(RemoteTest):
    def test_loopback_without_credentials_is_read_only(self):
        self.start_daemon("--listen", "127.0.0.1:0")
        remote = self.remote(tls=False)
        self.assertIn("mlx5_0", remote.run("device", "list").stdout)
        remote.run(*CHANGES[0].split(), status=NOT_PERMITTED)

    def test_loopback_takes_a_token_without_tls(self):
        self.start_daemon("--listen", "127.0.0.1:0", "--admin-token-file", "admin.token")
        self.remote(tls=False).run("device", "list", status=NOT_PERMITTED)
        self.remote("--token-file", "admin.token", tls=False).run(*CHANGES[0].split())
        self.assertEqual(self.port_state(), "down")

    def test_unsafe_or_broken_listener_is_refused(self):
        (self.folder / "short.token").write_text("secret")
        tls = " ".join(certificate("server"))
        for options, cause in (
            ("--listen 0.0.0.0:7443", "needs TLS .* and credentials"),
            (f"--listen [::]:7443 {tls}", "needs TLS .* and credentials"),
            ("--listen 0.0.0.0:7443 --admin-token-file admin.token", "needs TLS"),
            ("--listen 7443", "HOST:PORT"),
            ("--admin-token-file admin.token", "needs an address"),
            ("--listen localhost:0 --admin-token-file short.token", "fewer than 16"),
            ("--listen localhost:0 --tls-cert server.pem --tls-key ca.key", "not the key"),
            ("--listen localhost:0 --tls-cert ca.key --tls-key ca.key", "no certificate"),
            (f"--listen localhost:0 {tls} --tls-client-ca ca.pem", "whose certificates"),
        ):
            # It is the check that a start makes first, and it opens no socket.
            refused = self.shell.run("vrnicd", "--check-config", *options.split(), status=2)
            self.assertRegex(refused.stderr, cause)

    def test_nobody_listening_is_told_from_a_refusal(self):
        address = f"127.0.0.1:{harness.free_port()}"
        failed = self.far.run("vrnic", "--server", address, "qp", "list", status=NO_DAEMON)
        self.assertIn(address, failed.stderr)
