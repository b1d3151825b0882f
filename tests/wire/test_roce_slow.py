"""The rest of perftest and the examples between two daemons, on RoCEv2."""

import network
import programs


class TwoDaemons(network.TestCase):
    def setUp(self):
        super().setUp()
        self.machines = self.two_machines(mtu=9000)

    def test_every_perftest_on_both_ip_versions(self):
        for kind in ("ipv4", "ipv6"):
            for verb in ("write", "read", "send", "atomic"):
                for program in (f"ib_{verb}_bw", f"ib_{verb}_lat"):
                    with self.subTest(program, kind=kind):
                        programs.perftest(self, *self.machines, program, kind=kind)

    def test_perftest_at_every_size_through_rdma_cm(self):
        for program in programs.BANDWIDTH:
            with self.subTest(program):
                programs.perftest(self, *self.machines, program, "-R", "-a", count=5)

    def test_perftest_both_ways_on_many_qps(self):
        for program in programs.BANDWIDTH:
            with self.subTest(program):
                programs.perftest(self, *self.machines, program, "-b", count=20, qps=16)

    def test_perftest_on_unreliable_services(self):
        for program, service in (("ib_write_bw", "UC"), ("ib_send_bw", "UC"), ("ib_send_bw", "UD")):
            with self.subTest(program, service=service):
                programs.perftest(self, *self.machines, program, "-c", service, "-s", 2048)

    def test_pingpongs_on_link_local_addresses(self):
        for service in ("rc", "uc", "ud", "srq"):
            with self.subTest(service):
                programs.pingpong(self, *self.machines, service, kind="link_local")

    def test_rdma_cm_examples(self):
        for program in ("udaddy", "ucmatose"):
            for kind in ("ipv4", "ipv6"):
                with self.subTest(program, kind=kind):
                    programs.cm_example(self, *self.machines, program, kind)

    def test_rping_when_each_message_of_the_handshake_is_lost_once(self):
        # The server loses the first REQ and RTU, and the client the first REP.
        attribute_for_qp1 = "udp dport 4791 @th,104,24 1 @th,352,16"
        for machine in self.machines:
            machine.filter_arrivals(
                *(
                    f"{attribute_for_qp1} {attribute} numgen inc mod 1000 0 counter drop"
                    for attribute in (0x10, 0x13, 0x14)
                )
            )
        programs.rping(self, *self.machines)
        self.assertEqual([machine.counted_arrivals() for machine in self.machines], [2, 1])
