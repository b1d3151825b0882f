"""Faults set on one of two daemons, and what the other finds on the wire."""

import network
import programs


class Faults(network.TestCase):
    def hits(self, machine):
        """Of each fault, which it clears."""
        return [fault["hits"] for fault in machine.query("fault", "clear")]

    def test_pingpong_survives_each_fault_of_packets(self):
        left, right = self.two_machines()
        kinds = ("drop", "duplicate", "reorder", "corrupt", "ecn")
        faults = [f"{kind}:opcode=send,after={10 * n},count=2" for n, kind in enumerate(kinds)]
        faults += ["drop:opcode=send,direction=in,count=2", "throttle:rate=1gbit,count=2"]
        left.run("vrnic", "fault", "add", *faults, "delay:time=1ms,count=2")
        programs.pingpong(self, left, right, "rc")
        self.assertEqual(self.hits(left), [2] * 8)
        device = right.device()
        self.assertEqual(device["drops"]["bad_icrc"], 2)
        self.assertEqual(device["counters"]["ecn_marked_packets"], 2)
        self.assertGreater(device["counters"]["retransmissions"], 0)

    def test_partition_keeps_connections_out_until_it_is_cleared(self):
        left, right = self.two_machines()
        left.run("vrnic", "fault", "add", f"partition:peer={right.ipv4}")
        server = left.serve("rping", "-s", "-a", left.ipv4, "-C", 1)
        client = right.start("rping", "-c", "-a", left.ipv4, "-C", 1)
        left.wait_for_drop("injected")
        self.assertEqual(left.query("qp", "list"), [])
        self.hits(left)
        programs.finish(server, client)

    def test_stream_survives_delay_and_loss_but_not_damage_or_a_reset(self):
        left, right = self.two_machines("erdma:crc=on")
        left.run("vrnic", "fault", "add", "delay:time=1ms,direction=both", "drop:after=5,count=1")
        programs.rping(self, left, right, count=5)
        self.assertNotIn(0, self.hits(left))

        for port, fault in enumerate(("corrupt:after=10,count=1", "reset:after=10"), 7200):
            left.run("vrnic", "fault", "add", fault)
            left.serve("rping", "-s", "-a", left.ipv4, "-p", port)
            client = right.start("rping", "-c", "-a", left.ipv4, "-p", port)
            client.wait_until(lambda: "DISCONNECT EVENT" in client.stderr, "it was cut off")
            self.assertEqual(self.hits(left), [1])
            self.assertEqual(right.device()["errors"]["bad_crc"], 1)
