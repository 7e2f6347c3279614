"""A model's description, and texts as padded batches. None of this is timed."""

import json
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peers.crf import Tags

DATASETS = Path(__file__).parents[2] / "datasets"
UNKNOWN, CLS, SEP, SPACE = 1, 2, 3, 4
CLASSES, RADICALS, LONGEST_PLACED = 11, 3166, 6
PUNCTUATION = dict(zip("“”‘’‐‑‒–—―", "\"\"''------", strict=True))
PAPER = {
    "scheme": "bio",
    "window": 200,
    "backbone": {"dropout": 0.1},
    "features": {"word_size": 200, "reduced_size": 64, "radical_size": 200},
    "fusion": {"after_layer": 1},
    "encoder": {"layers": 2, "size": 300, "dropout": 0.5},
}


class Batch(NamedTuple):
    """Texts between [CLS] and [SEP]. Zero is padding, or nothing."""

    ids: NDArray[np.int64]  # [texts, tokens]
    classes: NDArray[np.int64]  # [texts, tokens]
    words: NDArray[np.int64]  # [texts, tokens, most words on a character]
    places: NDArray[np.int64]  # as words
    radicals: NDArray[np.int64]  # [texts, tokens, 2]
    lengths: NDArray[np.int64]  # [texts], in characters


@dataclass
class Design:
    """Everything in a model folder but the weights."""

    model: dict[str, Any]
    bert: dict[str, Any]
    vocabulary: list[str]
    lexicon: list[str]
    tags: Tags
    weights: Path | None

    @staticmethod
    def open(folder: Path) -> "Design":
        """A hanspan model, or the paper's with random weights on a BERT's config and vocabulary."""
        if (folder / "config.json").exists():
            return Design(
                PAPER,
                json.loads((folder / "config.json").read_bytes()),
                lines(folder / "vocab.txt"),
                lines(DATASETS / "mechanics-terms.txt"),
                Tags(json.loads((folder / "labels.json").read_bytes()), "bio"),
                None,
            )
        config = tomllib.loads((folder / "config.toml").read_text("utf-8"))
        model = config["model"]
        kinds = [model[part]["kind"] for part in ("backbone", "fusion", "encoder")]
        used = [model["features"][name] for name in ("lexicon", "radical", "glyph", "phonetic")]
        if kinds != ["bert", "adapter", "bilstm"] or used != [True, True, False, False]:
            raise SystemExit(f"{folder}: the peers run only MMIEE-BERT, with words and radicals")
        return Design(
            model,
            config["bert"],
            lines(folder / "vocabulary.txt"),
            [line.split("\t")[0] for line in lines(folder / "lexicon.txt")],
            Tags(json.loads((folder / "labels.json").read_bytes()), model["scheme"]),
            folder / "weights.safetensors",
        )

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    @cached_property
    def word_ids(self) -> dict[str, int]:
        """Each word's id from 1, and 0 for what only begins a word."""
        prefixes = {word[:end]: 0 for word in self.lexicon for end in range(1, len(word))}
        return prefixes | {word: index for index, word in enumerate(self.lexicon, 1)}

    def token_id(self, character: str) -> int:
        if character.isspace():
            return SPACE
        return self.token_ids.get(character) or self.token_ids.get(fold(character), UNKNOWN)

    def covering_words(self, text: str) -> list[list[tuple[int, int]]]:
        """For each character, the words that hold it and its place in each."""
        folded = "".join(map(fold, text))
        covering: list[list[tuple[int, int]]] = [[] for _ in text]
        for start in range(len(text)):
            for end in range(start + 1, len(text) + 1):
                if (word := self.word_ids.get(folded[start:end])) is None:
                    break
                first_place = 3 * (min(end - start, LONGEST_PLACED) - 1)
                for at in range(start, end) if word else ():
                    place = 0 if at == start else 1 + (at + 1 == end)
                    covering[at].append((word, 1 + first_place + place))
        return covering

    def batch(self, texts: Sequence[str], multiple: int = 1) -> Batch:
        """Pads to the longest text, and then to a multiple of `multiple` tokens."""
        covering = [self.covering_words(text) for text in texts]
        shape = (len(texts), -(-(max(map(len, texts)) + 2) // multiple) * multiple)
        most = max(1, *(len(found) for text in covering for found in text))
        ids, classes, words, places, radicals = (
            np.zeros(shape + rest, np.int64) for rest in [(), (), (most,), (most,), (2,)]
        )
        for row, text in enumerate(texts):
            ids[row, : len(text) + 2] = [CLS, *map(self.token_id, text), SEP]
            classes[row, 1 : len(text) + 1] = [1 + class_of(character) for character in text]
            radicals[row, 1 : len(text) + 1] = [radical_ids().get(c, (0, 0)) for c in text]
            for token, found in enumerate(covering[row], 1):
                for slot, (word, place) in enumerate(found):
                    words[row, token, slot], places[row, token, slot] = word, place
        lengths = np.array([len(text) for text in texts], np.int64)
        return Batch(ids, classes, words, places, radicals, lengths)


def lines(path: Path) -> list[str]:
    return path.read_text("utf-8").split("\n")[:-1]


@cache
def radical_ids() -> dict[str, list[int]]:
    ids = {"": 0}
    rows = (line.split("\t") for line in lines(DATASETS / "characters.tsv"))
    return {row[0]: [ids.setdefault(part, len(ids)) for part in row[1:3]] for row in rows}


def plain(character: str) -> str:
    form = PUNCTUATION.get(character) or unicodedata.normalize("NFKC", character)
    return form if len(form) == 1 else character


@cache
def fold(character: str) -> str:
    return plain(character).lower()[0]


@cache
def class_of(character: str) -> int:
    """As `text::class`."""
    if character in "²³¹" or "\u2070" <= character <= "\u209c":
        return 7
    c = plain(character)
    tests = [
        (1, unicodedata.name(c, "").startswith("CJK UNIFIED")),
        (2, "a" <= c <= "z"),
        (3, "A" <= c <= "Z"),
        (4, "0" <= c <= "9"),
        (5, c.islower()),
        (6, c.isupper()),
        (9, c in "\n\r\u2028\u2029"),
        (8, c.isspace()),
        (10, "!" <= c <= "~" or "\u2010" <= c <= "\u2027" or "、" <= c <= "〟"),
    ]
    return next((number for number, holds in tests if holds), 0)


class Window(NamedTuple):
    """A stretch of text, where it starts, and where the entities that it reports may start."""

    text: str
    start: int
    keep: range


def windows(text: str, width: int) -> Iterator[Window]:
    """As `text::windows`."""
    behind, ahead, kept = min(width // 8, 16), min(width // 4, 64), 0
    while (first := kept) < len(text):
        start = max(0, first - behind)
        if len(text) - start <= width:
            kept = len(text)
        else:
            limit = start + width - ahead
            late = range(limit, (first + limit) // 2, -1)
            marks = ("。！？!?\n", "；;，,、")
            kept = next((at for kind in marks for at in late if text[at - 1] in kind), limit)
        yield Window(text[start : kept + ahead], start, range(first, kept))


def by_length(texts: Sequence[str], tokens: int) -> list[list[int]]:
    """Numbers of texts of like length, in groups that hold at most `tokens` once padded."""
    order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    groups = []
    while order:
        count = max(1, tokens // (len(texts[order[0]]) + 2))
        groups.append(order[:count])
        del order[:count]
    return groups
