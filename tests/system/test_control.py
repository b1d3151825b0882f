"""Making devices, finding objects and ending clients; and the help, completion and doctor."""

import json
import re
import shlex

import harness
import service

USAGE, NOT_FOUND = 2, 4


class Devices(service.ServiceTest):
    def setUp(self):
        super().setUp()
        self.start_daemon()

    def test_device_made_while_a_program_runs_carries_its_traffic(self):
        self.require("ibv_rc_pingpong")
        command = ("ibv_rc_pingpong", "-g", 0, "-c", "-n", 10, "-p", harness.free_port())
        server = self.on_vrnic.start(*command)
        server.wait_for_listener(command[-1])
        self.assertEqual(self.shell.query("device", "create", "mlx5")["name"], "mlx5_1")
        self.on_vrnic.run(*command, "-d", "mlx5_1", "127.0.0.1")
        server.finish()
        self.assertGreater(self.shell.counters("mlx5_1")["sent_bytes"], 0)
        self.assertIn("127.0.1.1", self.addresses()["mlx5_1", 1])

    def test_deleted_devices_name_and_address_are_used_again(self):
        self.require("ibv_rc_pingpong")
        for model in ("hns", "mlx4", "mlx5"):
            self.shell.run("vrnic", "device", "delete", *self.devices())
            self.assertEqual(self.devices(), {})
            self.shell.run("vrnic", "device", "create", model)
            self.assertIn("127.0.0.1", self.addresses()[f"{model}_0", 1])
            self.on_vrnic.pair("ibv_rc_pingpong", "-g", 0, "-c", "-n", 10)

    def test_other_namespaces_get_it_and_lose_it_too(self):
        self.require_user_namespaces()
        guest = self.shell.start("unshare", "-rn", "vrnic", "run", "--", "sh", "-c", "echo in; cat")
        guest.wait_for_output("in")
        self.shell.run("vrnic", "device", "create", "hns")
        self.assertEqual(
            len({each["namespace_id"] for each in self.shell.query("device", "list", "hns_0")}), 2
        )
        self.shell.run("vrnic", "device", "delete", "hns_0")
        self.assertEqual(list(self.devices()), ["mlx5_0"])
        guest.finish()

    def test_wrong_device_is_refused_with_the_cause(self):
        for arguments, cause in (
            ("mlx9", "the models are"),
            ("hns --name mlx5_0", "already"),
            ("hns --name 7", "no name for a device"),
            ("hns --allow no-such-user", "no user"),
            ("hns:address=127.0.0.1", "belongs to port 1"),
            ("hns:shard=15", "no shard 15"),
        ):
            self.assertIn(
                cause,
                self.shell.run("vrnic", "device", "create", *arguments.split(), status=1).stderr,
            )
        self.assertEqual(list(self.devices()), ["mlx5_0"])


class Objects(service.ServiceTest):
    def setUp(self):
        super().setUp()
        self.require("ibv_srq_pingpong", "ibv_ud_pingpong")
        self.start_daemon("--model", "mlx5", "--model", "mlx4")
        self.shared = self.start_server("ibv_srq_pingpong", "-d", "mlx5_0", "-q", 5, "-r", 20)
        self.start_server("ibv_ud_pingpong", "-d", "mlx4_0")
        (self.client,) = self.shell.query("client", "list", "--name", "ibv_srq_pingpong")

    def start_server(self, *command):
        port = harness.free_port()
        server = self.on_vrnic.start(*command, "-g", 0, "-p", port)
        server.wait_for_listener(port)
        return server

    def test_filters(self):
        for arguments, count in (
            ("qp list", 6),
            ("qp list mlx4_0", 1),
            ("qp list --type UD", 1),
            ("qp list --type rc --state init", 5),
            ("qp list --state error", 0),
            (f"qp list --client {self.client['id']}", 5),
            (f"mr list --client {self.client['id']}", 1),
            (f"cq list mlx4_0 --client {self.client['id']}", 0),
            ("srq list", 1),
            (f"client list --uid {harness.UID}", 4),
            (f"client list --uid {harness.UID + 1}", 0),
        ):
            self.assertEqual(len(self.shell.query(*arguments.split())), count, arguments)
        usage = self.client["usage"]
        self.assertEqual((usage["qps"], usage["srqs"], usage["registered_bytes"]), (5, 1, 4096))
        self.assertEqual(self.shell.query("srq", "list")[0]["occupancy"], 20)

    def test_show_has_what_list_has(self):
        for noun, fields in {
            "client": ["id"],
            "qp": ["device", "number"],
            "cq": ["device", "number"],
            "srq": ["device", "number"],
            "mr": ["device", "key"],
            "port": ["device", "port"],
            "gid": ["device", "port", "index"],
        }.items():
            listed = self.shell.query(noun, "list")[-1]
            operands = [listed[field] for field in fields]
            self.assertLessEqual(listed.items(), self.shell.query(noun, "show", *operands).items())
            self.assertIn(fields[-1], self.shell.run("vrnic", noun, "show", *operands).stdout)
            self.shell.run("vrnic", noun, "show", *operands[:-1], 99, status=NOT_FOUND)

    def test_qp_show_says_why_it_failed(self):
        self.shell.run("vrnic", "fault", "add", "drop:rate=1")
        command = ("ibv_uc_pingpong", "-g", 0, "-e", "-p", harness.free_port())
        self.on_vrnic.start(*command).wait_for_listener(command[-1])
        self.on_vrnic.start(*command, "127.0.0.1")
        found = harness.wait_until(lambda: self.shell.query("explain"), "a drop was explained")
        shown = self.shell.query("qp", "show", "mlx5_0", found[0]["qp"])
        self.assertIn(found[0], shown["explanations"])

    def test_pages_join_up(self):
        for noun in ("qp", "client"):
            rows, after = [], []
            while True:
                page = self.shell.run("vrnic", noun, "list", "--json", "--limit", 2, *after)
                rows += json.loads(page.stdout)
                self.assertIn(len(json.loads(page.stdout)), (1, 2))
                if not (after := page.stderr.split()[-2:]):
                    break
            self.assertEqual(rows, self.shell.query(noun, "list"))
        self.shell.run("vrnic", "qp", "list", "--after", "x", status=1)

    def test_list_longer_than_the_daemons_page_is_whole(self):
        script = '(echo mr 1010; cat) | python3 -c "$0"'
        maker = self.on_vrnic.start("sh", "-c", script, service.MAKER)
        maker.wait_for_output("mr 1010")
        keys = [(mr["device_id"], mr["key"]) for mr in self.shell.query("mr", "list")]
        self.assertEqual((len(keys), keys), (1012, sorted(set(keys))))
        self.assertEqual(len(self.shell.query("mr", "list", "--limit", 1005)), 1005)
        maker.finish()

    def test_disconnected_client_loses_its_objects_and_no_other_does(self):
        self.shell.run("vrnic", "client", "disconnect", self.client["id"])
        self.assertEqual([qp["type"] for qp in self.shell.query("qp", "list")], ["ud"])
        self.shell.run("vrnic", "client", "disconnect", self.client["id"], status=NOT_FOUND)

    def test_disconnected_program_is_told(self):
        endless = ("ibv_rc_pingpong", "-g", 0, "-e", "-n", 1 << 30, "-p", harness.free_port())
        server = self.on_vrnic.start(*endless)
        server.wait_for_listener(endless[-1])
        (client,) = self.shell.query("client", "list", "--name", endless[0])
        self.on_vrnic.start(*endless, "127.0.0.1")
        harness.wait_until(
            lambda: len(self.shell.query("qp", "list", "--state", "rts")) == 2, "they connected"
        )
        self.shell.run("vrnic", "client", "disconnect", client["id"])
        server.wait(status=None)


class Help(service.ServiceTest):
    def complete(self, line):
        script = f"""source <(vrnic completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                     _vrnic; echo "${{COMPREPLY[@]}}" """
        return self.shell.run("bash", "-c", script, "bash", *line.split(" ")).stdout.split()

    def commands(self, *path):
        text = self.shell.run("vrnic", *path, "--help").stdout
        inner = re.findall(r"^  (\w\S*)", text.partition("Subcommands:")[2].split("\n\n")[0], re.M)
        yield path, text
        for name in inner:
            yield from self.commands(*path, name)

    def test_every_command_has_examples_whose_options_it_takes(self):
        helps = dict(self.commands())
        self.assertIn(("device", "create"), helps)
        for path, text in helps.items():
            examples = [
                each for each in text.partition("Examples:")[2].splitlines() if "vrnic" in each
            ]
            self.assertTrue(examples, path)
            for example in examples:
                words = shlex.split(
                    example.partition("vrnic ")[2].split(" -- ")[0].split("|")[0].rstrip(')"')
                )
                own = helps.get(tuple(words[:2])) or helps[tuple(words[:1])]
                for option in re.findall(r" (--[\w-]+)", " " + " ".join(words)):
                    self.assertIn(option, own.partition("Examples:")[0] + helps[()], example)

    def test_completion(self):
        self.start_daemon()
        for line, words in (
            ("vrnic d", {"device", "doctor"}),
            ("vrnic --server 127.0.0.1 : 7443 cl", {"client"}),
            ("vrnic client d", {"disconnect"}),
            ("vrnic qp list --st", {"--state"}),
            ("vrnic qp list --type u", {"uc", "ud"}),
            ("vrnic qp list --limit 5 ", {"mlx5_0"}),
            ("vrnic port set mlx5_0 1 ", {"up", "down"}),
            ("vrnic run --config ru", {"run"}),
            ("vrnic run --private -- vrnic-ag", {"vrnic-agent"}),
        ):
            self.assertLessEqual(words, set(found := self.complete(line)), line)
            self.assertTrue(all(word.startswith(line.split(" ")[-1]) for word in found), found)
        self.assertEqual(self.complete("vrnic port set mlx5_0 "), [])

    def test_completion_script_is_clean(self):
        self.require("shellcheck")
        self.shell.run("sh", "-c", "vrnic completion bash | shellcheck -s bash -")

    def test_remote_options_are_not_for_commands_that_run_here(self):
        self.shell.run("vrnic", "--server", "127.0.0.1:1", "run", "--", "true", status=USAGE)


class Doctor(service.ServiceTest):
    def findings(self, shell, status, program="vrnic"):
        found = json.loads(shell.run(program, "doctor", "--json", status=status).stdout)
        return {each["check"]: each for each in found}

    def test_sound_set_up_passes_with_or_without_a_daemon(self):
        self.assertEqual(self.findings(self.shell, 0)["mlx5_0"]["result"], "ok")
        self.assertIsNone(self.shell.daemon_pid())
        self.start_daemon("--model", "hns", "--model", "cxgb3")
        found = self.findings(self.shell, 0)
        self.assertEqual({each["result"] for each in found.values()}, {"ok"})
        self.assertLessEqual({"hns_0", "cxgb3_0"}, set(found))

    def test_missing_file_is_named(self):
        self.shell.run(
            "sh", "-c", 'mkdir bin && cp "$0"/bin/vrnic "$0"/bin/vrnicd bin', harness.installed()
        )
        files = self.findings(self.shell, 1, "bin/vrnic")["files"]
        self.assertIn("vrnic-agent", files["detail"])
        self.assertIn("install", files["advice"])

    def test_missing_provider_is_named(self):
        self.require_user_namespaces()
        self.start_daemon("--model", "hns")
        script = 'mount -t tmpfs none /etc/libibverbs.d && exec "$@"'
        found = self.findings(self.shell.behind("unshare", "-rm", "sh", "-c", script, "sh"), 1)
        self.assertIn("provider hns", found["hns_0"]["advice"])
