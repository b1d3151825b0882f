"""Prints how many test cases passed, failed and were skipped, from ctest's JUnit file.

A ctest entry is often a whole suite, so its cases are counted from its output: GoogleTest's,
unittest's, or a line "N passed, N failed[, N skipped]". Any other entry is one case.
"""

import re
import sys
from typing import NamedTuple, Optional
from xml.etree import ElementTree


class Tally(NamedTuple):
    passed: int = 0
    failed: int = 0
    skipped: int = 0


def total(tallies: list[Tally]) -> Optional[Tally]:
    return Tally(*map(sum, zip(*tallies))) if tallies else None


def from_plain_lines(output: str) -> Optional[Tally]:
    lines = re.findall(r"^(\d+) passed, (\d+) failed(?:, (\d+) skipped)?$", output, re.M)
    return total([Tally(*(int(count or 0) for count in line)) for line in lines])


def from_googletest(output: str) -> Optional[Tally]:
    started = output.count("[ RUN      ] ")
    # The closing summary names the same cases again, without their times.
    passed = len(re.findall(r"\[       OK \] .* \(\d+ ms\)$", output, re.M))
    skipped = len(re.findall(r"\[  SKIPPED \] .* \(\d+ ms\)$", output, re.M))
    return Tally(passed, started - passed - skipped, skipped) if started else None


def from_unittest(output: str) -> Optional[Tally]:
    runs = re.findall(r"^Ran (\d+) tests? in .*\n\n(?:OK|FAILED)(?: \((.*)\))?$", output, re.M)
    if not runs:
        return None
    # An earlier run is one that a test of the last run printed.
    ran, details = runs[-1]
    counts = {name: int(count) for name, count in re.findall(r"(\w[\w ]*)=(\d+)", details)}
    failed = sum(counts.get(name, 0) for name in ("failures", "errors", "unexpected successes"))
    skipped = counts.get("skipped", 0)
    return Tally(max(int(ran) - failed - skipped, 0), failed, skipped)


def from_entry(entry: ElementTree.Element) -> Tally:
    output = entry.findtext("system-out", "")
    cases = from_unittest(output) or from_googletest(output) or from_plain_lines(output)
    skip = entry.find("skipped")
    # ctest also marks as skipped an entry whose program is missing, and that is a failure.
    if entry.get("status") == "disabled" or (
        skip is not None and skip.get("message", "").startswith("SKIP_")
    ):
        return cases or Tally(skipped=1)
    if entry.get("status") == "run":
        return cases or Tally(passed=1)
    cases = cases or Tally()
    return cases._replace(failed=max(cases.failed, 1))


def main(junit_file: str) -> None:
    entries = ElementTree.parse(junit_file).iter("testcase")
    print(*(total([from_entry(entry) for entry in entries]) or Tally()))


if __name__ == "__main__":
    main(sys.argv[1])
