"""The kills of test_deaths, often enough to show a small leak."""

import test_deaths


class ManyKills(test_deaths.Kills):
    CLIENTS = 1000
    AGENTS = 100
