"""Wireshark's dissectors read what two daemons say to each other, and find nothing malformed."""

import socket

import network
import programs
from capture import Capture


class Tshark(network.TestCase):
    def machines(self, model):
        machines = self.two_machines(model)
        for machine in machines:
            machine.send_single_packets()
        return machines

    def test_the_check_can_fail(self):
        left, right = self.cable()
        (sender,) = left.sockets(socket.AF_INET, socket.SOCK_DGRAM)
        (receiver,) = right.sockets(socket.AF_INET, socket.SOCK_DGRAM)
        receiver.bind((right.ipv4, 4791))
        with Capture(right) as capture:
            write_without_reth = bytes.fromhex("0a40ffff 00000123 00000000 00000000")
            sender.sendto(write_without_reth, receiver.getsockname())
            receiver.recv(100)
        self.assertRaisesRegex(AssertionError, "Malformed", capture.dissect)

    def test_roce(self):
        machines = self.machines("mlx5")
        with Capture(machines[0]) as capture:
            programs.rping(self, *machines, count=2, size=3001)
            programs.rping(self, *machines, count=2, size=30, kind="ipv6")
            programs.cm_example(self, *machines, "udaddy")
            for service in ("rc", "uc"):
                programs.pingpong(self, *machines, service, "-s", 2049, count=2)
            for atomic in ("CMP_AND_SWAP", "FETCH_AND_ADD"):
                programs.perftest(self, *machines, "ib_atomic_bw", "-A", atomic, count=5)
        opcodes, messages = capture.dissect("infiniband.bth.opcode", "infiniband.mad.attributeid")
        rc = {0x00, 0x01, 0x02, 0x04, 0x06, 0x07, 0x08, 0x0A, *range(0x0C, 0x15)}
        self.assertEqual(opcodes, rc | {0x20, 0x21, 0x22, 0x64, 0x65})
        # REQ, REP, RTU, DREQ, DREP, and SIDR's two. An MRA answers a REQ that is slow to be taken.
        self.assertEqual(messages - {0x11}, {0x10, *range(0x13, 0x19)})

    def test_xrc(self):
        self.remove_xrc_files_afterwards()
        machines = self.machines("mlx5")
        with Capture(machines[0]) as capture:
            for program in ("ib_send_bw", "ib_write_bw", "ib_read_bw"):
                programs.perftest(self, *machines, program, "-c", "XRC", "-s", 2049, count=5)
            programs.perftest(self, *machines, "ib_atomic_bw", "-c", "XRC", count=5)
        # It names the opcodes of XRC, but does not look into the headers after the BTH.
        (opcodes,) = capture.dissect("infiniband.bth.opcode")
        rc = {0x00, 0x01, 0x02, 0x06, 0x07, 0x08, 0x0C, 0x0D, 0x0E, 0x0F, 0x11, 0x12, 0x14}
        self.assertEqual(opcodes, {0xA0 | code for code in rc})

    def test_iwarp(self):
        for model, revision in (("erdma", 2), ("cxgb3", 1)):
            with self.subTest(model):
                machines = self.machines(model)
                with Capture(machines[0]) as capture:
                    programs.rping(self, *machines, count=2, size=301)
                    programs.rping(self, *machines, count=2, size=5000, kind="ipv6")
                revisions, opcodes = capture.dissect("iwarp_mpa.rev", "iwarp_rdma.opcode")
                self.assertEqual(revisions, {revision})
                self.assertEqual(opcodes, {0, 1, 2, 3})  # Write, Read, its response, and Send.
