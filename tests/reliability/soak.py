"""Every model carries checked transfers while faults come and go, and clients, devices and the
agent are killed and replaced. No byte may be wrong, and no courier but a victim may fail."""

import argparse
import itertools
import time
import unittest

import couriers

# What a reliable connection must hide. The CM's packets are spared, since each would cost seconds.
PACKETS = "opcode=send+write+read+read_response+ack"
ON_ROCE = (
    "drop:rate=0.002",
    "corrupt:rate=0.002",
    "duplicate:rate=0.05",
    "reorder:rate=0.05",
    "ecn:rate=0.05",
    "partition:for=200ms",
)
ON_ANY = ("delay:time=1ms,jitter=500us", "throttle:rate=1gbit", "drop:rate=0.001")
# These fail the program that they strike.
ON_VICTIMS = (
    "fatal:rate=0.05",
    "completion:status=GENERAL_ERR,rate=0.05",
    "verb:name=reg_mr,rate=0.2",
    "event:type=QP_FATAL,rate=0.05",
)


class Soak(couriers.CourierTest):
    minutes = 0.0

    def add_faults(self):
        specs = [f"{self.random.choice(ON_VICTIMS)},client=victim"]
        for index, name in enumerate(self.names):
            spec = self.random.choice(ON_ROCE + ON_ANY if index < len(couriers.ROCE) else ON_ANY)
            specs.append(f"{spec},device={name},{PACKETS},seed={self.random.getrandbits(31)}")
        self.shell.run("vrnic", "fault", "add", *specs)

    def churn(self, lasting):
        """Returns how often the faults fired."""
        self.add_faults()
        spare = self.shell.query("device", "create", self.random.choice(couriers.ROCE))["name"]
        (address,) = (each for each in self.addresses()[spare, 1] if each.startswith("127."))
        doomed = self.courier((self.places[0], address), "busy", name="victim")
        passing = self.courier(self.random.choice(self.routes()), "busy")
        self.kill_victims(10, may_fail=True)
        self.kill_agent()
        self.shell.run("vrnic", "device", "delete", spare)
        self.kill(doomed, may_fail=True)
        self.dismiss([passing])
        couriers.go_on(lasting)
        hits = sum(fault["hits"] for fault in self.shell.query("fault", "list"))
        self.shell.run("vrnic", "fault", "clear")
        return hits

    def soak(self, minutes):
        lasting = self.neighbours(self.routes())
        began = time.monotonic()
        hits = 0
        for cycle in itertools.count(1):
            hits += self.churn(lasting)
            if time.monotonic() - began > 60 * minutes:
                break
        checked = self.dismiss(lasting)
        print(f"\n{cycle} cycles, {hits} hits of faults, {checked:,} bytes checked", flush=True)
        self.assertGreater(hits, 0)

    def runTest(self):
        self.start_host("--shards", 2)
        self.names = list(self.devices())
        self.soak(self.minutes / 4)
        before = self.idle_footprint(self.daemon.pid)
        self.soak(self.minutes * 3 / 4)
        self.assert_flat(self.daemon.pid, before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    Soak.minutes = parser.parse_args().minutes
    raise SystemExit(0 if unittest.TextTestRunner().run(Soak()).wasSuccessful() else 1)
