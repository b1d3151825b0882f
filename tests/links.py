"""Checks that the manual's links lead to a file and a heading, and that the README lists each page.

Usage: links.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them of the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def findings(root: Path) -> Iterator[str]:
    readme = root / "README.md"
    pages = sorted((root / "docs").glob("*.md"))
    for page in readme, *pages:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists():
                yield f"{page.relative_to(root)}: there is no file {file}"
            elif anchor and anchor not in anchors(target):
                yield f"{page.relative_to(root)}: there is no heading {link}"
    for page in pages:
        if f"(docs/{page.name})" not in readme.read_text():
            yield f"README.md: it does not list docs/{page.name}"


if __name__ == "__main__":
    top = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1]
    sys.exit("\n".join(findings(top)) or None)
