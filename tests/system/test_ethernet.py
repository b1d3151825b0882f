"""Raw Ethernet: perftest's programs, tshark's verdict on segmentation, and a tap interface."""

import importlib.util
import shutil
import sys

import harness

SERVER_MAC = "02:00:00:00:00:0b"
CLIENT_MAC = "02:00:00:00:00:0a"
AT_SERVER = ("--server", "-B", SERVER_MAC, "-E", CLIENT_MAC)
AT_CLIENT = ("--client", "-B", CLIENT_MAC, "-E", SERVER_MAC)
FRAMES = 300

# Asks the kernel behind the tap for its MAC, and prints the answer.
ARP = """
import socket, time
import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.flow import Flow, FlowAttr
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.spec import EthSpec
from pyverbs.wr import SGE, RecvWR, SendWR

context = Context(name="mlx4_0")
pd, cq = PD(context), CQ(context, 16)
qp = QP(pd, QPInitAttr(e.IBV_QPT_RAW_PACKET, scq=cq, rcq=cq, cap=QPCap(), sq_sig_all=0), QPAttr())
rule = FlowAttr(num_of_specs=1, port=1)
rule.specs.append(EthSpec(dst_mac="02:00:00:00:00:0a"))
flow = Flow(qp, rule)
mr = MR(pd, 4096, e.IBV_ACCESS_LOCAL_WRITE)
mac = bytes.fromhex("02000000000a")
request = (b"\\xff" * 6 + mac + bytes.fromhex("0806 0001 0800 06 04 0001") + mac
           + socket.inet_aton("198.51.100.2") + bytes(6) + socket.inet_aton("198.51.100.1"))
mr.write(request, len(request))
qp.post_recv(RecvWR(num_sge=1, sg=[SGE(mr.buf + 2048, 2048, mr.lkey)]))
for _ in range(1000):
    qp.post_send(SendWR(num_sge=1, sg=[SGE(mr.buf, len(request), mr.lkey)]))
    time.sleep(0.02)
    if any(wc.opcode == e.IBV_WC_RECV for wc in cq.poll(16)[1]):
        print(mr.read(6, 2048 + 22).hex(":"))
        break
"""


class Ethernet(harness.TestCase):
    def stream(self, host, server_device, client_device, *options):
        """Returns the server's flow rule."""
        self.require("raw_ethernet_bw")
        command = ("raw_ethernet_bw", "-F", "-n", FRAMES, *options)
        receiver = host.start(*command, "-d", server_device, *AT_SERVER)
        receiver.wait_until(lambda: self.receives_posted(host) >= FRAMES, "it had posted receives")
        (rule,) = host.query("flow", "list")
        sender = host.run(*command, "-d", client_device, *AT_CLIENT)
        for end in sender, receiver.finish():
            self.assertRegex(end.stdout, rf"(?m)^ *\d+ +{FRAMES} ")
        return rule

    def receives_posted(self, host):
        qps = host.query("top", "--count", 1, "--interval", 0.1)["qps"]
        return max((qp["receive_queue"]["occupancy"] for qp in qps), default=0)

    def test_raw_ethernet_bw_between_models(self):
        host = self.private_host("--model", "mlx5", "--model", "mlx4")
        rule = self.stream(host, "mlx4_0", "mlx5_0")
        self.assertEqual((rule["device"], rule["type"]), ("mlx4_0", "normal"))
        self.assertIn(f"destination_mac={SERVER_MAC}", rule["match"])
        self.stream(host, "mlx5_0", "mlx4_0", "--tcp", "-s", 1518,
                    "-j", "198.51.100.1", "-J", "198.51.100.2", "-k", 1, "-K", 2)
        for device in "mlx5_0", "mlx4_0":
            counters = host.counters(device)
            self.assertEqual([counters["sent_packets"], counters["received_messages"]], [FRAMES] * 2)

    def test_raw_ethernet_bw_on_one_device(self):
        self.stream(self.private_host(), "mlx5_0", "mlx5_0")

    def test_packet_faults_strike_frames(self):
        self.require("raw_ethernet_bw")
        host = self.private_host()
        host.run("vrnic", "fault", "add", "drop:count=7")
        host.run("raw_ethernet_bw", "-F", "-n", FRAMES, *AT_CLIENT)
        self.assertEqual(host.query("device", "show", "mlx5_0")["drops"], {"injected": 7})

    def test_tshark_finds_the_checksums_of_segments_good(self):
        self.require("tshark")
        program = shutil.copy(harness.BUILD / "bin/verbs_test", harness.installed() / "bin")
        layers = ("ip", "tcp")
        for model in "mlx5", "mlx4":
            self.shell.run("vrnic", "run", "--private", *("--model", model) * 3, "--capture",
                           f"{model}.pcap", "--check", "--", program,
                           f"--gtest_filter={model.title()}Ethernet.?soCutsASendIntoSegments")
            lines = self.shell.run(
                "tshark", "-n", "-r", f"{model}.pcap", "-Tfields", "-e_ws.malformed", "-etcp.len",
                *(f"-o{layer}.check_checksum:TRUE" for layer in layers),
                *(f"-e{layer}.checksum.status" for layer in layers),
            ).stdout.splitlines()
            # A status of 1 is good. IPv6 has no checksum of its own.
            self.assertEqual(lines, ["\t1400\t1\t1"] * 50 + ["\t11\t1\t1"] + ["\t1400\t\t1"] * 3)

    def in_namespace(self, script, *arguments, status=0):
        """Runs a script in a network namespace of its own, which has the tap `cable`."""
        self.require("unshare", "ip")
        unshare = self.shell.behind("unshare", "--user", "--map-root-user", "--net", "sh", "-ec")
        setup = "ip tuntap add cable mode tap; ip link set lo up; "
        try:
            unshare.run(setup)
        except AssertionError:
            self.cannot_run("this user cannot make a tap in a namespace")
        return unshare.run(setup + script, "sh", *arguments, status=status)

    def test_kernel_answers_through_a_tap(self):
        if importlib.util.find_spec("pyverbs") is None:
            self.cannot_run("python3-pyverbs is not installed")
        answer = self.in_namespace(
            "ip link set cable address 02:00:00:00:00:77 up; ip address add 198.51.100.1/24 dev cable;"
            'vrnic run --private --model mlx5:tap=cable,shard=0 --model mlx4:shard=1 -- "$@"',
            sys.executable, "-c", ARP)
        self.assertEqual(answer.stdout, "02:00:00:00:00:77\n")

    def test_tap_is_checked_and_given_back(self):
        refused = self.in_namespace("vrnic run --private --model mlx5:tap=absent -- true", status=None)
        self.assertIn("has no interface absent", refused.stderr)
        outcome = self.in_namespace('vrnic run --private --model mlx5:tap=cable -- sh -ec "$1"', """
            vrnic device create mlx4:tap=cable || vrnic device create mlx4:tap=lo || true
            vrnic device delete mlx5_0
            vrnic device create mlx4:tap=cable""")
        self.assertIn("cable: another device or program has it", outcome.stderr)
        self.assertIn("lo: it is not a tap", outcome.stderr)
        self.assertIn("mlx4_0", outcome.stdout)
