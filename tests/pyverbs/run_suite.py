"""Runs rdma-core's Python suite, as Debian ships it, on the device that `vrnic run` provides.

It takes the suite's own options, such as --dev and --gid. Any other argument is part of a name, to
run only some of the tests. --dev also says what to expect.
"""

import collections
import gzip
import importlib
import importlib.util
import os
import random
import re
import sys
import tempfile
import unittest
from pathlib import Path

SHIPPED_SUITE = Path("/usr/share/doc/rdma-core/tests")
# It builds whole QPs through DEVX, the card's firmware interface.
LEFT_OUT = "test_mlx5_devx"
FEWEST_PASSES = {"mlx5": 155, "mlx4": 89, "hns": 85}
# Each of these parts of a test's name must have a pass.
FAMILIES = {"mlx5": ["xrc", "test_odp", "test_flow", "test_rss", "test_mlx5_cq", "test_mlx5_dc",
                     "test_mlx5_mkey", "test_mlx5_raw_wqe", "test_mlx5_timestamp"]}
# libhns itself refuses IBV_ACCESS_LOCAL_WRITE in ibv_bind_mw, with which these begin.
ASSUME_TOO_MUCH = {"hns": ["test_mw_type1", "test_invalidate_mw_type1"]}
SKIP_STATUS = 77


class Result(unittest.TextTestResult):
    """Keeps the names of the tests that passed, since there is no other list of them."""

    passes: tuple[str, ...] = ()

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passes += (test.id(),)


def unpack_suite(folder: Path) -> list[str]:
    """Copies the suite, of which Debian compresses the longer files, and names its modules."""
    package = folder / "tests"
    package.mkdir()
    for source in SHIPPED_SUITE.glob("*.py*"):
        content = source.read_bytes()
        if source.suffix == ".gz":
            content = gzip.decompress(content)
        (package / source.name.removesuffix(".gz")).write_bytes(content)
    sys.path[:0] = [str(folder), str(package)]
    return [f"tests.{path.stem}" for path in sorted(package.glob("test_*.py"))
            if path.stem != LEFT_OUT]


def load_suite(modules: list[str], patterns: list[str]) -> unittest.TestSuite:
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in patterns] or None
    return loader.loadTestsFromNames(modules)


def print_skips(skipped: list[tuple[unittest.TestCase, str]]) -> None:
    kinds = collections.Counter(
        (type(test).__module__.removeprefix("tests."), re.sub(r"\s+", " ", reason))
        for test, reason in skipped)
    for (module, reason), count in sorted(kinds.items()):
        print(f"{count:4} skipped in {module}: {reason}")


def main() -> int:
    if not SHIPPED_SUITE.is_dir() or importlib.util.find_spec("pyverbs") is None:
        print(f"This needs Debian's python3-pyverbs, with its files under {SHIPPED_SUITE}.")
        return 1 if os.environ.get("CI") == "true" else SKIP_STATUS

    with tempfile.TemporaryDirectory() as folder:
        modules = unpack_suite(Path(folder))
        # This takes the suite's options out of sys.argv.
        parser = importlib.import_module("args_parser").parser
        parser.parse_args()
        model = parser.get_config()["dev"].rpartition("_")[0]
        windows = importlib.import_module("tests.test_mr").MWTest
        for name in ASSUME_TOO_MUCH.get(model, []):
            unittest.expectedFailure(getattr(windows, name))
        patterns = sys.argv[1:]
        # The suite draws attributes, and skips a test if the card lacks what it has drawn.
        random.seed(1)
        runner = unittest.TextTestRunner(stream=sys.stdout, verbosity=2 if patterns else 1,
                                         resultclass=Result)
        result = runner.run(load_suite(modules, patterns))

    print_skips(result.skipped)
    failed = len(result.failures) + len(result.errors) + len(result.unexpectedSuccesses)
    skipped = len(result.skipped) + len(result.expectedFailures)
    passed = result.testsRun - skipped - failed
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    if not patterns and passed < FEWEST_PASSES.get(model, 1):
        print(f"At least {FEWEST_PASSES.get(model, 1)} must pass.")
        return 1
    assert isinstance(result, Result)
    for family in [] if patterns else FAMILIES.get(model, []):
        if not any(family in name for name in result.passes):
            print(f"No test of {family} passed.")
            return 1
    return 0 if result.wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main())
