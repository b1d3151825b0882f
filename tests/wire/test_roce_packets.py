"""A daemon's answers to packets made by hand: each bad one is counted, and does no harm."""

import random
import socket
import struct

import harness
import network
import roce_peer
from roce_peer import ACKNOWLEDGE, CNP, READ_RESPONSE_ONLY, UD_SEND_ONLY, WRITE_ONLY, Peer

SEQUENCE_NAK = 0x60
ECN_CAPABLE, ECN_CONGESTED = 2, 3
RD_SEND_ONLY, XRC_SEND_ONLY = 0x44, 0xA4


class Packets(network.TestCase):
    def setUp(self):
        super().setUp()
        self.server, self.machine = self.cable()
        self.server.start_daemon()
        self.peer = Peer(self.machine, self.server)

    def test_bad_packets_are_counted_by_reason(self):
        peer, packet = self.peer, self.peer.packet
        good = peer.sealed(packet())
        for length in (0, 1, 15):
            peer.send_bytes(good[:length])
        peer.send(packet(WRITE_ONLY))
        for byte in (0, 7, 12, len(good) - 1):
            peer.send_bytes(good[:byte] + bytes([good[byte] ^ 1]) + good[byte + 1 :])
        peer.send(packet(flags=0x41))
        peer.send(packet(rest=b"odd"))
        peer.send(packet(ACKNOWLEDGE, b"\x7f\0\0\0"))
        peer.send(packet(0x1B))
        peer.send(packet(RD_SEND_ONLY))
        peer.send(packet(XRC_SEND_ONLY))
        peer.send(packet(pkey=0x8001))
        peer.send(packet(qp=0xABCDEF))
        peer.send(packet(UD_SEND_ONLY))
        peer.send(packet(UD_SEND_ONLY, struct.pack("!II256x", 0xBAD, 1), qp=1))
        peer.send(packet(READ_RESPONSE_ONLY, b"\x1f\0\0\0", psn=peer.server_psn))

        self.machine.configure("address add 198.51.100.9/24 dev eth0")
        peer.send(packet(), sender=peer.bind("198.51.100.9"))
        peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        peer.send(packet(), target=("198.51.100.255", roce_peer.PORT))

        self.server.wait_for_drops(
            short_packet=4,
            bad_icrc=4,
            malformed_packet=3,
            unknown_opcode=2,
            wrong_pkey=1,
            unknown_qp=1,
            wrong_service=2,
            wrong_qkey=1,
            stale_response=1,
            wrong_source=1,
            misaddressed=1,
        )
        self.assertEqual(self.server.device()["counters"]["sent_packets"], 0)
        peer.finish()

    def test_a_packet_ahead_of_the_window_gets_one_nak_and_one_behind_an_ack(self):
        peer = self.peer
        for ahead in (1, 2, 1 << 22):
            peer.send(peer.packet(psn=Peer.PSN + ahead))
        nak = peer.receive(ACKNOWLEDGE)
        self.assertEqual((nak.qp, nak.psn, nak.rest[0]), (Peer.QP, Peer.PSN, SEQUENCE_NAK))
        self.server.wait_for_drops(out_of_sequence=3)

        peer.send(peer.packet(psn=Peer.PSN - 1000))
        ack = peer.receive(ACKNOWLEDGE)
        self.assertEqual((ack.psn, ack.rest[0] >> 5), (Peer.PSN - 1, 0))
        self.assertEqual(self.server.device()["counters"]["received_messages"], 0)
        peer.finish()

    def test_a_marked_packet_gets_a_cnp(self):
        peer = self.peer
        peer.socket.setsockopt(socket.SOL_IP, socket.IP_TOS, ECN_CONGESTED)
        peer.send(peer.packet())
        self.assertEqual(peer.receive(CNP)[:4], (CNP, Peer.QP, 0, bytes(16)))
        counters = self.server.device()["counters"]
        self.assertEqual((counters["ecn_marked_packets"], counters["cnps_sent"]), (1, 1))

    def test_requests_ask_to_be_marked_and_a_cnp_is_taken(self):
        self.peer.send(self.peer.packet(CNP, bytes(16), psn=0))
        self.assertEqual(self.peer.finish().ecn, ECN_CAPABLE)
        counters = self.server.device()["counters"]
        self.assertEqual((counters["cnps_received"], counters["cnps_sent"]), (1, 0))

    def test_random_packets_with_good_crcs_do_no_harm(self):
        peer, dice = self.peer, random.Random(1)
        cm_header = struct.pack("!II4B12x", 0x8001_0000, 1, 1, 7, 2, 3)
        for batch in range(1, 11):
            for _ in range(50):
                rest = dice.randbytes(4 * dice.randrange(20))
                peer.send(peer.packet(dice.randrange(256), rest, psn=dice.randrange(1 << 24)))
                mad = (
                    cm_header + struct.pack("!H", dice.randrange(0x10, 0x1B)) + dice.randbytes(238)
                )
                peer.send(peer.packet(UD_SEND_ONLY, mad, qp=1))
            # The daemon has read a batch before the next comes, so that none overflows its socket.
            peer.send(peer.packet(pkey=1))
            harness.wait_until(
                lambda: self.server.device()["drops"].get("wrong_pkey") == batch, "it was read"
            )
        peer.finish()
