"""Tables and files of results."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path


def row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join([row(header), "|---" * len(header) + "|", *map(row, rows)])


def publish(folder: Path, name: str, raw: object, *paragraphs: str) -> None:
    """Prints the Markdown, and writes it to NAME.md beside NAME.json."""
    text = "\n\n".join(paragraphs)
    print(text)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(text + "\n")
    (folder / f"{name}.json").write_text(json.dumps(raw, default=asdict, indent=1) + "\n")
