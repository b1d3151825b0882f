"""Runs clang-tidy on the release build's sources, joined into a few translation units.

Nearly all of its time goes on the libraries' headers, once for each unit. So names must be unique
within each group below, anonymous namespaces included.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"

# A source belongs to the first group that its object file's path matches, or else stays alone.
# The longest come first, so that the cores finish together.
GROUPS = {
    "daemon": r"daemon/|tests/fuzz/",
    "clients": r"proto/|clients/(?!preload|.*terminal)",
    "stock_tests": r"tests/(verbs|lab)/|.*/(hosts_test|host_loopback)\.dir",
    "libvrnic_tests": r"tests/native/|.*/host_grpc\.dir",
    "daemon_tests": r"tests/(unit|sim)/|.*/cm_sim_test\.dir",
    "guest": r".*/host_(plugin|dlopen|fork_handlers)\.dir",
}
# protoc's output, and targets whose sources another target has too.
SKIPPED = r".*/generated/|.*/vrnic_v1\.dir|.*/host_(plain|asan)\.dir"


def groups_of_commands() -> dict[str, list[list[str]]]:
    groups: dict[str, list[list[str]]] = {name: [] for name in GROUPS}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        target = command[command.index("-o") + 1]
        if not re.match(SKIPPED, target):
            matches = (name for name, pattern in GROUPS.items() if re.match(pattern, target))
            groups.setdefault(next(matches, target.replace("/", "_")), []).append(command)
    return groups


def findings(name: str, commands: list[list[str]]) -> str:
    unit = BUILD / "tidy" / f"{name}.cc"
    unit.parent.mkdir(exist_ok=True)
    unit.write_text(
        "".join(
            f'#define main Main{number}\n#include "{command[-1]}"\n#undef main\n'
            for number, command in enumerate(commands)
        )
    )
    flags: dict[str, None] = {}
    for command in commands:
        for flag, following in zip(command, command[1:]):
            if flag == "-isystem" or flag.startswith(("-D", "-I", "-std=", "-fno-")):
                flags[flag + following if flag == "-isystem" else flag] = None
    # GCC is the judge of compiler warnings.
    tidy = ["clang-tidy", "--quiet", f"--config-file={BUILD.parent / '.clang-tidy'}"]
    result = subprocess.run([*tidy, str(unit), "--", "-w", *flags], capture_output=True, text=True)
    return "" if result.returncode == 0 else f"{name}:\n{result.stdout}{result.stderr}"


def main() -> int:
    groups = groups_of_commands()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(findings, groups.keys(), groups.values()))
    print(report, end="")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
