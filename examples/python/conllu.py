"""Reads a treebank in the CoNLL-U format."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Sentence:
    text: str
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)


def read(path: Path) -> list[Sentence]:
    sentences: list[Sentence] = []
    for line in path.read_text(encoding="utf-8-sig").split("\n"):
        cells = line.split("\t")
        if line.startswith("# text = "):
            sentences.append(Sentence(line.removeprefix("# text = ")))
        elif cells[0].isdigit():
            sentences[-1].words.append(cells[1].lower())
            sentences[-1].tags.append(cells[3])
    return sentences
