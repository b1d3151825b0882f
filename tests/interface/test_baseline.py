"""Every line of baseline/ is still true of the product. record.sh adds new ones."""

import importlib.util
import os
import shutil
import signal
from pathlib import Path

import harness
import promises
import watching

BASELINE = Path(__file__).parent / "baseline"

# Holds one object of each kind, after a frame that is dropped and a request that fails.
HOLDER = """
import sys
import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.flow import Flow, FlowAttr
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.spec import EthSpec
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
from pyverbs.wr import SGE, SendWR

context = Context(name="mlx4_0")
pd, cq = PD(context), CQ(context, 16)
srq = SRQ(pd, SrqInitAttr(SrqAttr()))
qp = QP(pd, QPInitAttr(e.IBV_QPT_RAW_PACKET, scq=cq, rcq=cq, cap=QPCap(max_send_wr=4)), QPAttr())
rule = FlowAttr(num_of_specs=1, port=1)
rule.specs.append(EthSpec(dst_mac="ff:ff:ff:ff:ff:ff"))
flow = Flow(qp, rule)
mr = MR(pd, 4096, e.IBV_ACCESS_LOCAL_WRITE)
mr.write(b"\\xff" * 6, 6)
for key in mr.lkey, mr.lkey + 1:
    qp.post_send(SendWR(num_sge=1, sg=[SGE(mr.buf, 60, key)]))
    while not cq.poll()[0]:
        pass
print("READY", flush=True)
sys.stdin.read()
"""


def broken(name, today):
    return sorted(set((BASELINE / f"{name}.txt").read_text().splitlines()) - set(today))


class TestCase(harness.TestCase):
    def assert_kept(self, name, today):
        today = set(today)
        file = BASELINE / f"{name}.txt"
        if lost := broken(name, today):
            self.fail(f"This breaks what {file} promises:\n" + "\n".join(lost))
        if os.environ.get("VRNIC_RECORD_BASELINE"):
            file.write_text("".join(f"{line}\n" for line in sorted(today)))


class Api(TestCase):
    def setUp(self):
        super().setUp()
        if promises.FileDescriptorSet is None:
            self.cannot_run("python3-protobuf is not installed")

    def test_api(self):
        self.assert_kept("api", promises.of_api(harness.SOURCE / "proto"))

    def test_a_breaking_change_is_caught_and_an_addition_is_not(self):
        folder = shutil.copytree(harness.SOURCE / "proto/vrnic/v1", self.folder / "vrnic/v1")
        original = (folder / "faults.proto").read_text()
        hits = ["vrnic.v1.Fault.hits = 6: uint64"]
        for old, new, expected in (
            ("uint64 hits = 6;", "", hits),
            ("uint64 hits = 6;", "uint64 hits = 600;", hits),
            ("uint64 hits = 6;", "uint32 hits = 6;", hits),
            ("uint64 hits = 6;", "uint64 fired = 6;", hits),
            ("uint64 hits = 6;", "uint64 hits = 6; bool new = 600;", []),
            ("ENDED = 3;", "ENDED = 300;", ["vrnic.v1.FaultState.FAULT_STATE_ENDED = 3"]),
        ):
            with self.subTest(new):
                (folder / "faults.proto").write_text(original.replace(old, new))
                self.assertEqual(broken("api", promises.of_api(self.folder)), expected)


class Commands(TestCase):
    def test_commands_options_and_variables(self):
        self.assert_kept(
            "commands",
            [
                *promises.of_completion(self.shell.run("vrnic", "completion", "bash").stdout),
                *promises.of_help("vrnicd", self.shell.run("vrnicd", "--help").stdout),
                *promises.of_variables(harness.SOURCE),
            ],
        )


class RunningDaemon(TestCase, watching.TestCase):
    MODELS = ("mlx4", "erdma")

    def test_words_of_specs(self):
        today = []
        for command, specs in (
            (("model", "show"), ("?", "mlx5:?=1", "erdma:?=1")),
            (("fault", "add"), ("?", "delay:?=1", "port_flap:?=1", "gid_change:?=1", "verb:?=1")),
            (("fault", "add"), ("drop:opcode=?", "completion:opcode=?", "drop:direction=?")),
            (("fault", "add"), ("verb:name=?", "completion:status=?", "event:type=?")),
        ):
            for spec in specs:
                refusal = self.host.run("vrnic", *command, spec, status=None).stderr
                today += promises.of_choices(f"{command[0]} {spec}", refusal)
        self.assert_kept("specs", today)

    def terminate_an_iwarp_connection(self):
        """Its programs are stopped, so its QPs stay."""
        self.require("rping")
        server = self.host.start("rping", "-s", "-a", "127.0.1.1")
        server.wait_until(
            lambda: any(client["listeners"] for client in self.host.query("client", "list")),
            "it listened",
        )
        client = self.host.start("rping", "-c", "-a", "127.0.1.1")
        client.wait_until(lambda: self.host.counters("erdma_0")["sent_messages"] > 8, "it pinged")
        for program in server, client:
            program.signal(signal.SIGSTOP)
        self.host.run("vrnic", "fault", "add", "event:type=QP_FATAL,device=erdma_0")
        harness.wait_until(
            lambda: any(qp["iwarp"]["terminate"] for qp in self.host.query("qp", "list")),
            "there was a Terminate",
        )

    def json_answers(self):
        """Each command, and what it prints."""
        first = {}
        for noun in "device port gid client qp cq srq mr flow fault model".split():
            records = self.host.query(noun, "list")
            first[noun] = next((each for each in records if each.get("device") == "mlx4_0"), {})
            yield f"{noun} list", records
        qp = first["qp"]["number"]
        for command, *operands in (
            ("env",),
            ("doctor",),
            ("explain",),
            ("top", "-n", 1, "-i", 0.1),
            ("server show",),
            ("model show", "mlx5"),
            ("device show", "mlx4_0"),
            ("port show", "mlx4_0", 1),
            ("gid show", "mlx4_0", 1, 0),
            ("client show", first["qp"]["client_id"]),
            ("mr show", "mlx4_0", first["mr"]["key"]),
            *((f"{noun} show", "mlx4_0", first[noun]["number"]) for noun in ("cq", "srq", "flow")),
            *((f"qp {verb}", "mlx4_0", qp) for verb in ("show", "pause", "resume")),
            *((f"port {verb}", "mlx4_0", 1) for verb in ("down", "up")),
            ("port set", "mlx4_0", 1, "--mtu", 1024),
            *((f"gid {verb}", "mlx4_0", 1, "198.51.100.7") for verb in ("add", "delete")),
            ("fault add", "drop"),
            ("fault clear",),
            ("device create", "hns", "--allow", 0),
            ("device delete", "hns_0"),
            ("client disconnect", first["qp"]["client_id"]),
        ):
            yield command, self.host.query(*command.split(), *operands)

    def routes(self):
        harness.wait_until(lambda: watching.fetch(self.port, "/readyz").status == 200, "ready")
        for path in "/", "/healthz", "/readyz", "/metrics", "/metrics?limit=many":
            response = watching.fetch(self.port, path)
            yield f"GET {path}: {response.status} {response.getheader('Content-Type')}"

    def test_json_routes_and_metrics(self):
        if not importlib.util.find_spec("pyverbs"):
            self.cannot_run("python3-pyverbs is not installed")
        self.terminate_an_iwarp_connection()
        self.host.start("/usr/bin/python3", "-c", HOLDER).wait_for_output("READY")
        self.assert_kept("http", [*self.routes(), *promises.of_metrics(self.scrape())])

        today = [line for answer in self.json_answers() for line in promises.of_json(*answer)]
        buggy = shutil.copy(harness.BUILD / "bin/buggy", self.folder)
        trace = self.folder / "trace.jsonl"
        self.shell.run("vrnic", "run", "--private", "--trace", trace, "--", buggy, "write_past_mr")
        today += promises.of_trace(trace.read_text())
        self.assert_kept("json", today)
