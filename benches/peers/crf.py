"""Tags, and batched Viterbi decoding. It needs no PyTorch, so no other peer's memory holds it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

BEGIN, INSIDE, END, SINGLE = range(4)
FORBIDDEN = -1e4

Span = tuple[int, int, str]


class Tags:
    """As `corpus::TagSet`."""

    def __init__(self, labels: list[str], scheme: str) -> None:
        self.is_bio = scheme == "bio"
        roles = range(2 if self.is_bio else 4)
        self.parts = [(SINGLE, ""), *((role, label) for label in labels for role in roles)]

    def constraints(self) -> NDArray[np.float32]:
        """[from, to]; the last row and column stand for the text's edges."""
        parts = [*self.parts, self.parts[0]]

        def allows(before: tuple[int, str], after: tuple[int, str]) -> bool:
            is_open = before[0] in (BEGIN, INSIDE)
            if after[0] in (INSIDE, END):
                return is_open and before[1] == after[1]
            return self.is_bio or not is_open

        return np.array([[0 if allows(a, b) else FORBIDDEN for b in parts] for a in parts], "f4")

    def encode(self, spans: Iterable[Span], length: int) -> list[int]:
        """BIO tags, for spans that don't overlap."""
        tags = [0] * length
        for start, end, label in spans:
            begin = self.parts.index((BEGIN, label))
            tags[start:end] = [begin] + [begin + INSIDE] * (end - start - 1)
        return tags

    def decode(self, tags: list[int]) -> Iterator[Span]:
        for start, tag in enumerate(tags):
            role, label = self.parts[tag]
            if tag and role in (BEGIN, SINGLE):
                end = start + 1
                while end < len(tags) and self.parts[tags[end]][0] in (INSIDE, END):
                    end += 1
                yield start, end, label


def best_scores(emissions: Any, transitions: Any, library: Any = np) -> Any:
    """The best path's score to each tag, [characters, texts, tags], in NumPy or in PyTorch."""
    between, scores = transitions[:-1, :-1], [transitions[-1, :-1] + emissions[:, 0]]
    for step in emissions.swapaxes(0, 1)[1:]:
        scores.append(library.amax(scores[-1][:, :, None] + between, 1) + step)
    return library.stack(scores)


def best_paths(
    scores: NDArray[np.float32], transitions: NDArray[np.float32], lengths: NDArray[np.int64]
) -> list[list[int]]:
    """Follows `best_scores` back from each text's own end."""
    edge, into = len(transitions) - 1, transitions[:-1].T.copy()
    is_padding = np.arange(len(scores))[:, None] >= lengths
    paths = np.full((len(scores) + 1, len(lengths)), edge)
    for at in reversed(range(len(scores))):
        paths[at] = np.where(is_padding[at], edge, (scores[at] + into[paths[at + 1]]).argmax(1))
    return [path[:length].tolist() for path, length in zip(paths.T, lengths, strict=True)]
