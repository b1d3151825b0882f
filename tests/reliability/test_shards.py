"""How devices spread over shards."""

import collections
import os

import couriers

DEVICES = 64


class Shards(couriers.CourierTest):
    def devices_of_each_shard(self):
        return collections.Counter(device["shard"] for device in self.devices().values())

    def test_devices_spread_evenly_and_reach_each_other_across_shards(self):
        self.start_host("--shards", 4, models=["mlx5"] * DEVICES)
        self.assertEqual(self.devices_of_each_shard(), dict.fromkeys(range(4), DEVICES // 4))
        last = self.places[-5:]
        self.dismiss([self.courier(route) for route in zip(last, last[1:])])

    def test_by_default_there_is_a_shard_for_every_four_cores(self):
        self.start_host(models=["mlx5"] * 8)
        shards = min(max(len(os.sched_getaffinity(0)) // 4, 1), 8)
        self.assertEqual(set(self.devices_of_each_shard()), set(range(shards)))
