"""Devices that are created while a daemon is on the wire."""

import network
import programs


class NewDevices(network.TestCase):
    def test_first_roce_device_opens_the_port_and_later_ones_share_it(self):
        machines = self.two_machines("erdma")
        for old, new in (("erdma_0", "mlx5"), ("mlx5_0", "hns"), ("hns_0", "mlx5")):
            for machine in machines:
                machine.run("vrnic", "device", "delete", old)
                machine.run("vrnic", "device", "create", new)
            programs.rping(self, *machines)
            for machine in machines:
                self.assertGreater(machine.device()["counters"]["received_packets"], 0)
