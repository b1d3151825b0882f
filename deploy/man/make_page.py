"""Fills in a manual page's @VERSION@, @OPTIONS@ and @COMMANDS@ from what a program says of itself.

Usage: make_page.py PROGRAM TEMPLATE PAGE.gz
"""

import gzip
import re
import subprocess
import sys
from pathlib import Path

COLUMN = 30  # Where CLI11 starts an item's description.


def ask(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def roff(text: str) -> str:
    """A line of text that is shown as it is, and so can be copied into a shell."""
    escapes = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    return r"\&" + "".join(escapes.get(c, c if c.isascii() else f"\\[u{ord(c):04X}]") for c in text)


def items(block: str) -> list[tuple[str, str]]:
    """The names and descriptions of a list. A long name has a line to itself."""
    found = []
    for item in re.split(r"\n(?=  \S)", block)[1:]:
        first, *rest = item.split("\n")
        split = len(first) if rest and first[COLUMN - 2 : COLUMN] != "  " else COLUMN
        found.append((first[:split].strip(), " ".join(" ".join([first[split:], *rest]).split())))
    return found


class Help:
    """One command's help, as lines of roff."""

    def __init__(self, command: list[str]) -> None:
        self.command = command
        head, _, rest = ask(*command, "--help").partition("Usage: ")
        usage, *blocks = rest.strip().split("\n\n")
        self.description = " ".join(head.split())
        self.usage = usage.replace(command[0], Path(command[0]).name)
        self.subcommands: list[str] = []
        self.body: list[str] = []
        for block in blocks:
            self._read(block.strip("\n"))

    def _read(self, block: str) -> None:
        title, *lines = block.split("\n")
        if title == "Subcommands:":
            self.subcommands = [re.split("[ ,]", name)[0] for name, _ in items(block)]
        elif title == "Positionals:" or lines and lines[0].startswith("  -"):
            for name, description in items(block):
                if not name.startswith("-h,"):
                    self.body += [".TP", rf"\fB{roff(name)}\fR", roff(description)]
        elif any(line.startswith(" ") for line in lines):
            self.body += [".PP", ".nf", *map(roff, [title, *lines]), ".fi"]
        else:
            self.body += [".PP", *map(roff, [title, *lines])]

    def commands(self) -> list[str]:
        """A section for each command below this one."""
        lines = []
        for name in self.subcommands:
            below = Help([*self.command, name])
            if not below.subcommands:
                lines += [f'.SS "{roff(below.usage)}"', roff(below.description), *below.body]
            lines += below.commands()
        return lines


def main(program: str, template: str, page: str) -> None:
    top = Help([program])
    text = (
        Path(template)
        .read_text()
        .replace("@VERSION@", ask(program, "--version").strip())
        .replace("@OPTIONS@", "\n".join(top.body))
        .replace("@COMMANDS@", "\n".join(top.commands()))
    )
    Path(page).write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
