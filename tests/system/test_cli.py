"""The vrnic command, and the JSON that docs/cli.md promises."""

import os
import re
import signal
from pathlib import Path

import harness

OWNER = {"device": str, "device_id": int, "client_id": int}
PORT = {"device": str, "device_id": int, "port": int}
# fmt: off
FIELDS = {
    "device": {"id": int, "name": str, "model": str, "card": str, "firmware_version": str,
               "node_guid": str, "namespace_id": int, "fabric": str, "shard": int,
               "port_count": int, "allowed_users": list, "features": list, "native_only_features": list,
               "limits": dict, "counters": dict, "errors": dict, "drops": dict},
    "port": PORT | {"state": str, "active_mtu": int, "max_mtu": int, "rate_gbps": int, "mac": str,
                    "interface": str, "link_layer": str, "lid": int, "qkey_violations": int,
                    "addresses": list, "pkeys": list, "pkey_violations": int},
    "gid": PORT | {"index": int, "gid": str, "address": str, "type": str, "interface": str},
    "client": {"id": int, "name": str, "pid": int, "uid": int, "namespace_id": int,
               "context_count": int, "listeners": list, "usage": dict},
    "qp": OWNER | {"number": int, "type": str, "state": str, "peer_address": str, "peer_qp": int,
                   "send_cq": int, "receive_cq": int, "capacity": dict, "last_error": str,
                   "paused": bool, "iwarp": type(None), "xrc_domain": int, "dc_connections": int},
    "cq": OWNER | {"number": int, "capacity": int, "occupancy": int, "completions": int,
                   "overrun": bool},
    "mr": OWNER | {"key": int, "address": int, "length": int, "shared_bytes": int, "access": list,
                   "valid": bool, "source": str, "signatures": bool},
}
# fmt: on


class Run(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.vrnic_run = self.shell.behind("vrnic", "run", "--private", "--")

    def test_exit_status_is_the_commands(self):
        self.vrnic_run.run("sh", "-c", "exit 42", status=42)
        self.vrnic_run.run("sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)
        self.assertIn("no-such-program", self.vrnic_run.run("no-such-program", status=127).stderr)
        self.assertIn("Permission denied", self.vrnic_run.run("/etc/passwd", status=126).stderr)

    def test_arguments_arrive_unchanged(self):
        words = ["--private", "--", "[a,b]", "", "two words", "--help"]
        self.assertEqual(self.vrnic_run.run("printf", "%s|", *words).stdout, "|".join(words) + "|")

    def test_signals_are_passed_on(self):
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2):
            script = f"trap 'exit 7' {number:d}; echo set; while :; do sleep 0.02; done"
            command = self.shell.start(
                "env", "--default-signal", *self.vrnic_run.prefix, "sh", "-c", script
            )
            command.wait_for_output("set")
            command.signal(number)
            command.wait(7)

    def test_interrupted_command_ends_vrnic_alike_after_it_has_cleaned_up(self):
        vrnic = ("env", "--default-signal", "vrnic", "run", "--private", "--")
        for number in (signal.SIGINT, signal.SIGQUIT):
            script = f"ulimit -c 0; printf %s $VRNIC_RUNTIME_DIR; kill -{number:d} $$"
            command = self.shell.run(*vrnic, "sh", "-c", script, status=-number)
            self.assertFalse(Path(command.stdout).exists())
            self.shell.run(*vrnic, "sh", "-c", f"exit {128 + number}", status=128 + number)

    def test_ignored_signal_stays_ignored(self):
        command = self.shell.run(
            "nohup", *self.vrnic_run.prefix, "sh", "-c", "kill -HUP $$; echo on"
        )
        self.assertEqual(command.stdout, "on\n")

    def test_command_goes_when_vrnic_is_killed(self):
        vrnic = self.vrnic_run.start("sh", "-c", "echo $$; exec sleep 1000")
        vrnic.wait_for_output("\n")
        vrnic.signal(signal.SIGKILL)
        harness.wait_until(lambda: not harness.is_running(int(vrnic.stdout)), "it had gone")

    def test_environment_keeps_what_it_had(self):
        shell = self.vrnic_run.with_variables(LD_PRELOAD="libm.so.6", ASAN_OPTIONS="detect_leaks=0")
        nested = shell.run("vrnic", "run", "--", "printenv", "LD_PRELOAD", "ASAN_OPTIONS")
        self.assertEqual(
            nested.stdout.split(),
            [
                f"libm.so.6:{harness.installed()}/lib/libvrnic-preload.so",
                "detect_leaks=0:verify_asan_link_order=0",
            ],
        )

    def test_static_program_is_pointed_out(self):
        self.require("ldconfig")
        command = self.vrnic_run.run("ldconfig", "--version")
        self.assertRegex(command.stderr, "ldconfig is statically linked.*cannot be preloaded")
        self.assertIn("ldconfig", command.stdout)

    def test_setuid_program_is_pointed_out(self):
        if not os.stat("/bin/mount").st_mode & 0o4000:
            self.skipTest("mount is not setuid here")
        self.assertIn("mount is setuid", self.vrnic_run.run("mount", "--version").stderr)

    def test_ordinary_programs_draw_no_remark(self):
        loader = re.search(r"/\S*/ld-\S*", Path("/proc/self/maps").read_text())[0]
        for command in (["true"], ["ldd", "--version"], [loader, "/bin/true"]):
            self.assertEqual(self.vrnic_run.run(*command).stderr, "")


class Commands(harness.TestCase):
    def test_version_is_the_daemons(self):
        version = re.fullmatch(
            r"vrnic (\d+\.\d+\.\d+)\n", self.shell.run("vrnic", "--version").stdout
        )
        self.assertIn(version[1], self.shell.run("vrnicd", "--version").stdout)

    def test_wrong_command_lines_exit_with_2(self):
        lines = ("", "run", "run true", "run --bad -- true", "qp", "port set mlx5_0 1 left")
        for line in lines + ("port set mlx5_0 1", "qp pause mlx5_0", "qp pause mlx5_0 1 --cq 1"):
            self.assertNotEqual(self.shell.run("vrnic", *line.split(), status=2).stderr, "")

    def test_without_a_daemon_one_line_says_what_to_do(self):
        complaint = self.shell.run("vrnic", "qp", "list", status=3).stderr
        self.assertRegex(complaint, r"\Avrnic: .*start vrnicd.*\n\Z")

    def test_env_survives_the_shell(self):
        odd = self.folder / "it's $odd"
        shell = self.shell.with_variables(VRNIC_RUNTIME_DIR=odd)
        variables = shell.query("env")
        self.assertEqual(list(variables), ["LD_PRELOAD", "VRNIC_RUNTIME_DIR", "ASAN_OPTIONS"])
        self.assertEqual(variables["VRNIC_RUNTIME_DIR"], str(odd))
        script = 'eval "$(vrnic env)"; printenv ' + " ".join(variables)
        self.assertEqual(
            shell.run("sh", "-c", script).stdout.splitlines(), list(variables.values())
        )


class Models(harness.TestCase):
    def test_list_needs_no_daemon_and_leaves_none(self):
        models = self.shell.query("model", "list")
        self.assertIn(self.shell.query("model", "show", "mlx5"), models)
        self.assertIsNone(self.shell.daemon_pid())
        manual = (harness.SOURCE / "docs/cli.md").read_text()
        for name in models[0]:
            self.assertIn(f"`{name}`", manual)

    def test_devices_have_what_their_models_say(self):
        specs = [model["spec"] for model in self.shell.query("model", "list")] + ["mlx5:max_qp=64"]
        host = self.private_host(*(f"--model={spec}" for spec in specs))
        for spec, device in zip(specs, host.query("device", "list"), strict=True):
            model = host.query("model", "show", spec)
            for field in ("card", "limits", "features", "native_only_features"):
                self.assertEqual(model[field], device[field], spec)
        self.assertRegex(host.run("vrnic", "model", "show", specs[-1]).stdout, r"max_qp +64\n")

    def test_wrong_spec_names_the_choices(self):
        refused = self.shell.run("vrnic", "model", "show", "mlx9", status=1)
        self.assertRegex(refused.stderr, "mlx9.*mlx5")


class Lists(harness.TestCase):
    """Beside a pingpong server that waits for its client."""

    def setUp(self):
        super().setUp()
        self.require("ibv_rc_pingpong")
        self.host = self.private_host("--model", "mlx5", "--model", "mlx5:ports=2,max_qp=64")
        port = harness.free_port()
        self.server = self.host.start("ibv_rc_pingpong", "-d", "mlx5_1", "-s", 5000, "-p", port)
        self.server.wait_for_listener(port)

    def test_json_has_the_documented_fields_and_types(self):
        manual = (harness.SOURCE / "docs/cli.md").read_text()
        for resource, fields in FIELDS.items():
            records = self.host.query(resource, "list")
            self.assertTrue(records, resource)
            for record in records:
                self.assertEqual({name: type(value) for name, value in record.items()}, fields)
            for name in fields:
                self.assertIn(f"`{name}`", manual)

    def test_objects_belong_to_their_client_and_go_with_it(self):
        (client,) = [c for c in self.host.query("client", "list") if c["pid"] == self.server.pid]
        self.assertEqual((client["name"], client["uid"]), ("ibv_rc_pingpong", harness.UID))
        (qp,), (cq,), (mr,) = (self.host.query(kind, "list") for kind in ("qp", "cq", "mr"))
        for record in (qp, cq, mr):
            self.assertEqual((record["device"], record["client_id"]), ("mlx5_1", client["id"]))
        self.assertEqual((qp["type"], qp["state"], qp["send_cq"]), ("rc", "init", cq["number"]))
        self.assertEqual((mr["length"], mr["access"]), (5000, ["local_write"]))
        self.assertEqual(self.host.query("qp", "list", "mlx5_0"), [])

        self.server.signal(signal.SIGKILL)
        harness.wait_until(lambda: self.host.query("mr", "list") == [], "its region had gone")

    def test_devices_are_as_their_models_say(self):
        first, second = self.host.query("device", "list")
        self.assertEqual((first["name"], first["port_count"]), ("mlx5_0", 1))
        self.assertEqual((second["port_count"], second["limits"]["max_qp"]), (2, 64))
        self.assertEqual(first["counters"]["sent_bytes"], 0)
        self.assertEqual(self.host.query("device", "show", first["id"]), first)
        self.assertRegex(
            self.host.run("vrnic", "device", "show", "mlx5_0").stdout, r"sent_bytes +0\n"
        )
        self.assertIn("mlx5_7", self.host.run("vrnic", "device", "show", "mlx5_7", status=4).stderr)

    def test_gids_are_those_that_programs_see(self):
        for gid in self.host.query("gid", "list", "mlx5_1"):
            path = f"/sys/class/infiniband/mlx5_1/ports/{gid['port']}/gids/{gid['index']}"
            self.assertEqual(self.host.run("cat", path).stdout.strip(), gid["gid"])

    def test_tables_are_aligned(self):
        for resource in FIELDS:
            heading, *rows = self.host.run("vrnic", resource, "list").stdout.splitlines()
            self.assertEqual(len(rows), len(self.host.query(resource, "list")))
            for row in rows:
                for word in re.finditer(r"\S+", heading):
                    edges = {m.start() for m in re.finditer(r"\b|(?<= )\S|(?<=\S)$", row)}
                    self.assertTrue(edges & {word.start(), word.end()}, f"{heading}\n{row}")

    def test_port_set(self):
        def states():
            output = self.host.run("ibv_devinfo", "-d", "mlx5_1").stdout
            return re.findall(r"\sstate:\s+PORT_(\w+)", output)

        self.assertEqual(self.host.query("port", "set", "mlx5_1", 2, "down")["state"], "down")
        self.assertEqual(states(), ["ACTIVE", "DOWN"])
        self.host.run("vrnic", "port", "set", "mlx5_1", 2, "up")
        self.assertEqual(states(), ["ACTIVE", "ACTIVE"])
        self.host.run("vrnic", "port", "set", "mlx5_1", 3, "up", status=1)
        self.assertEqual(self.host.query("port", "down", "mlx5_1", 1)["state"], "down")
        self.assertEqual(states(), ["DOWN", "ACTIVE"])
        self.assertEqual(self.host.query("port", "up", "mlx5_1", 1)["state"], "active")

    def test_port_mtu(self):
        port = self.host.query("port", "set", "mlx5_0", 1, "--mtu", 1024)
        self.assertEqual((port["active_mtu"], port["state"]), (1024, "active"))
        self.assertRegex(self.host.run("ibv_devinfo", "-d", "mlx5_0").stdout, r"active_mtu:\s+1024")
        refused = self.host.run("vrnic", "port", "set", "mlx5_0", 1, "--mtu", 1500, status=1)
        self.assertIn("1500", refused.stderr)

    def test_gids_come_and_go_in_sysfs(self):
        def in_sysfs(index):
            path = f"/sys/class/infiniband/mlx5_1/ports/2/gids/{index}"
            return self.host.run("cat", path).stdout.strip()

        added = self.host.query("gid", "add", "mlx5_1", 2, "fd00::7")[-1]
        self.assertEqual((added["address"], added["type"]), ("fd00::7", "roce_v2"))
        self.assertEqual(in_sysfs(added["index"]), "fd00" + ":0000" * 6 + ":0007")
        self.assertNotIn(added, self.host.query("gid", "delete", "mlx5_1", 2, "fd00::7"))
        self.assertEqual(in_sysfs(added["index"]), "0000" + ":0000" * 7)

    def test_qp_pause_and_resume(self):
        (qp,) = self.host.query("qp", "list")
        paused = self.host.query("qp", "pause", "mlx5_1", hex(qp["number"]))
        self.assertEqual(paused, [qp | {"paused": True}])
        self.assertEqual(self.host.query("qp", "list"), paused)
        self.assertEqual(self.host.query("qp", "resume", "mlx5_1", "--cq", qp["send_cq"]), [qp])

    def test_deleted_device_leaves_sysfs_and_its_rdma_cm_ids_are_told(self):
        self.require("rping")
        rping = ("stdbuf", "-oL", "rping", "-a", "127.0.1.1", "-p", 7174)
        server = self.host.start(*rping, "-s")
        server.wait_until(
            lambda: any(client["listeners"] for client in self.host.query("client", "list")),
            "it listened",
        )
        self.assertEqual(self.host.query("device", "delete", "mlx5_1")["name"], "mlx5_1")
        server.wait_until(lambda: "device removal" in server.stderr, "it heard of the removal")
        self.assertEqual(self.host.run("ls", "/sys/class/infiniband").stdout, "mlx5_0\n")
        self.assertNotIn("mlx5_1", self.host.run("ibv_devices").stdout)
        self.assertEqual(self.host.query("qp", "list"), [])
