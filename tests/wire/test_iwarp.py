"""iWARP between two daemons, and with a peer that is written by hand."""

import socket

import network
import programs

RPING_PORT = 7174


def start_endless_rping(server, client):
    server.serve("rping", "-s", "-a", server.ipv4, "-V")
    pinger = client.start("rping", "-c", "-a", server.ipv4, "-V", "-v")
    pinger.wait_for_output("rdma-ping-")
    return pinger


def run_programs(test, server, client):
    programs.rping(test, server, client)
    for program in programs.BANDWIDTH:
        programs.perftest(test, server, client, program, "-R")


class TwoDaemons(network.TestCase):
    def test_erdma(self):
        left, right = self.two_machines("erdma", mtu=9000)
        run_programs(self, left, right)
        programs.perftest(self, left, right, "ib_atomic_bw", "-R")
        for kind in ("ipv6", "link_local"):
            programs.rping(self, left, right, kind=kind)

    def test_erdma_with_cxgb3_and_markers(self):
        run_programs(self, *self.two_machines("cxgb3:markers=on", "erdma:markers=on"))

    def test_the_congestion_setting_picks_the_tcp_algorithm(self):
        self.require("ss")
        left, right = self.two_machines("erdma:congestion=reno", "erdma")
        for server, client in ((left, right), (right, left)):
            start_endless_rping(server, client)
        self.assertEqual(left.run("ss", "-Htin").stdout.split().count("reno"), 2)
        self.assertNotIn("reno", right.run("ss", "-Htin").stdout.split())

    def test_a_taken_port_is_named(self):
        left, _ = self.cable()
        left.start_daemon("erdma")
        (squatter,) = left.sockets(socket.AF_INET, socket.SOCK_STREAM)
        squatter.bind((left.ipv4, RPING_PORT))
        squatter.listen()
        explained = left.with_variables(VRNIC_EXPLAIN=1)
        refused = explained.run("rping", "-s", "-a", left.ipv4, status=None)
        self.assertIn(f"cannot listen on TCP port {RPING_PORT}", refused.stderr)

    def test_a_daemon_outside_uses_the_sockets_of_its_clients_namespace(self):
        left, right = self.cable()
        self.outside.start_daemon("erdma")
        left.use_daemon_of(self.outside)
        right.start_daemon("erdma")
        programs.rping(self, left, right)
        programs.rping(self, right, left)
        programs.rping(self, right, left, kind="ipv6")

    def test_without_wire_nothing_listens_on_tcp(self):
        left, right = self.cable()
        left.environment = self.private_host("--model", "erdma", shell=left).environment
        right.start_daemon("erdma")
        left.serve("rping", "-s", "-a", left.ipv4)
        refused = right.run("rping", "-c", "-a", left.ipv4, status=None)
        self.assertIn("RDMA_CM_EVENT_REJECTED, error -111", refused.stderr)


REQUEST = b"MPA ID Req Frame" + bytes([0, 1, 0, 0])
REPLY = b"MPA ID Rep Frame" + bytes([0, 1, 0, 0])


def read_to_end(connection):
    received = b""
    try:
        while more := connection.recv(4096):
            received += more
    except ConnectionResetError:
        pass
    return received


class HandBuiltPeer(network.TestCase):
    """The right machine also plays a peer that is not vrnic."""

    def setUp(self):
        super().setUp()
        self.left, self.right = self.two_machines("erdma")

    def calls(self, count=1, port=RPING_PORT):
        made = self.right.sockets(socket.AF_INET, socket.SOCK_STREAM, count)
        for each in made:
            each.connect((self.left.ipv4, port))
        return made

    def answer_rping(self):
        """Returns a client, and the other end of its TCP connection."""
        (listener,) = self.right.sockets(socket.AF_INET, socket.SOCK_STREAM)
        listener.bind((self.right.ipv4, RPING_PORT))
        listener.listen()
        client = self.left.start("rping", "-c", "-a", self.right.ipv4)
        peer, _ = listener.accept()
        self.addCleanup(peer.close)
        peer.settimeout(listener.gettimeout())
        return client, peer

    def test_a_broken_stream_gets_a_terminate_and_ends_alone(self):
        bystander = start_endless_rping(self.left, self.right)
        self.left.serve("rping", "-s", "-a", self.left.ipv4, "-p", 7175)
        (peer,) = self.calls(port=7175)
        peer.sendall(REQUEST)
        self.assertEqual(peer.recv(len(REPLY), socket.MSG_WAITALL), REPLY)

        # A Write of four bytes, to an STag that does not exist.
        write = bytes.fromhex("0012 c140 00abcd00 0000000000001000")
        peer.sendall(write + b"data" + bytes(4))
        terminate = bytes.fromhex("0026 4147 00000000 00000002 00000001 00000000 1100c000")
        self.assertEqual(read_to_end(peer), terminate + write + bytes(4))
        before = len(bystander.stdout)
        bystander.wait_until(lambda: len(bystander.stdout) > before + 10_000, "it went on")
        self.assertEqual(self.left.device()["errors"], {"remote_key_unknown": 1})

    def test_what_is_no_mpa_request_is_counted_and_silent_callers_are_bounded(self):
        options = ("-a", self.left.ipv4, "-V", "-C", 3)
        server = self.left.serve("rping", "-s", *options)
        revision_3, too_long = REQUEST[:17] + b"\x03\0\0", REQUEST[:18] + b"\x02\x01"
        wrong = (b"GET / HTTP/1.0\r\n\r\n", REPLY, revision_3, too_long)
        for peer, start in zip(self.calls(len(wrong)), wrong):
            peer.sendall(start)
            self.assertEqual(read_to_end(peer), b"")
        self.assertEqual(self.left.device()["drops"], {"bad_mpa_frame": len(wrong)})

        silent = self.calls(150) + self.calls(150)
        self.assertEqual(read_to_end(silent[300 - 256 - 1]), b"")
        self.assertGreaterEqual(self.left.device()["drops"]["half_open"], 300 - 256)
        programs.finish(server, self.right.start("rping", "-c", *options))

    def test_what_is_no_mpa_reply_fails_the_connection(self):
        client, peer = self.answer_rping()
        peer.sendall(b"220 ready\r\n")
        self.assertIn("RDMA_CM_EVENT_CONNECT_ERROR, error -71", client.wait(None).stderr)

    def test_a_peer_that_stays_silent_after_its_reply_is_reminded(self):
        _, peer = self.answer_rping()
        with peer.makefile("rb") as stream:
            self.assertEqual(stream.read(24)[:16], REQUEST[:16])
            peer.sendall(REPLY)
            empty_write = bytes.fromhex("000e c140 00000001 0000000000000000 00000000")
            self.assertEqual(stream.read(20), empty_write)
            # rping's Send comes first, unless the machine is very busy.
            self.assertIn(empty_write, stream.read(40 + 20))
