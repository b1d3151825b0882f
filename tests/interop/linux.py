"""The base of tests between vrnic and the Linux guest, which boots once for a class."""

import network
from guest import Guest


class TestCase(network.TestCase):
    @classmethod
    def setUpClass(cls):
        owner = network.TestCase()  # Never run: it holds what outlives one test.
        cls.addClassCleanup(owner.doCleanups)
        owner.setUp()
        cls._neighbour = owner.new_machine(1)
        cls.guest = Guest(owner, cls._neighbour, 2)

    def connect(self, driver, model):
        """Sets `self.vrnic` to the machine at the other end of the cable, with a new daemon."""
        self.guest.use(driver)
        self.vrnic = network.Machine(self, self._neighbour.pid, 1)
        self.vrnic.start_daemon(model)

    def both_ways(self, program, *arguments, **options):
        """Runs a function of `programs` with vrnic as the server, and then as the client."""
        for role, ends in (
            ("server", (self.vrnic, self.guest)),
            ("client", (self.guest, self.vrnic)),
        ):
            with self.subTest(" ".join(map(str, arguments)), vrnic=role, **options):
                program(self, *ends, *arguments, **options)
