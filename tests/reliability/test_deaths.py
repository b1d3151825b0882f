"""Clients, the agent and the daemon are killed under load."""

import contextlib
import signal

import couriers
import harness


class Kills(couriers.CourierTest):
    CLIENTS = 10
    AGENTS = 3

    def setUp(self):
        super().setUp()
        self.start_host("--shards", 2)

    @contextlib.contextmanager
    def load(self):
        beside = self.neighbours([self.routes()[0], self.routes()[-1]])
        yield
        self.dismiss(beside)

    def warm_footprints(self, *pids):
        with self.load():
            self.kill_victims(self.CLIENTS // 20 + 2)
        return {pid: self.idle_footprint(pid) for pid in pids}

    def test_killed_clients_leave_nothing_behind(self):
        before = self.warm_footprints(self.daemon.pid, self.agent())
        with self.load():
            self.kill_victims(self.CLIENTS)
        for pid, footprint in before.items():
            self.assert_flat(pid, footprint)

    def test_killed_agents_fail_no_program_and_leave_nothing_behind(self):
        before = self.warm_footprints(self.daemon.pid)
        with self.load():
            for _ in range(self.AGENTS):
                self.kill_victims(3)
                self.kill_agent()
        self.assert_flat(self.daemon.pid, before[self.daemon.pid])


class DaemonsDeath(couriers.CourierTest):
    def stop_daemon(self):
        pass

    def test_every_program_fails_and_none_hangs(self):
        for ending, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)):
            self.start_host()
            programs = self.neighbours(self.routes())
            agent = self.agent()
            self.daemon.signal(ending)
            for program in programs:
                self.assertIn(" failed: ", program.wait(status=1).stderr)
            self.daemon.wait(status)
            harness.wait_until(lambda: not harness.is_running(agent), "the agent had ended")
