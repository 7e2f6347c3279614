"""The texts that are timed, and a BERT that needs no download."""

import json
import random
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path
from typing import Any

MECHANICS = Path(__file__).parents[1] / "datasets" / "mechanics"
WINDOW = 200
BERT_BASE = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "max_position_embeddings": 512,
    "layer_norm_eps": 1e-12,
}
BERT_TINY = BERT_BASE | {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}

Document = dict[str, Any]


def parse(jsonl: str) -> list[Document]:
    return [json.loads(line) for line in jsonl.split("\n") if line.strip()]


def read(path: Path) -> list[Document]:
    return parse(path.read_text("utf-8-sig"))


def line(document: Document) -> str:
    return json.dumps(document, ensure_ascii=False) + "\n"


def write(path: Path, documents: Iterable[Document]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(map(line, documents))
    return path


def characters(documents: Iterable[Document]) -> int:
    return sum(len(document["text"]) for document in documents)


def shuffled(documents: list[Document]) -> list[Document]:
    """Files are often in order of topic or of length."""
    return random.Random(1).sample(documents, len(documents))


def first(documents: Iterable[Document], size: int) -> list[Document]:
    """The first documents that together reach `size` characters, or all of them."""
    taken = []
    for document in documents:
        taken.append(document)
        if (size := size - len(document["text"])) <= 0:
            break
    return taken


def training_files(source: Path, folder: Path, steps: int, batch_size: int) -> tuple[Path, Path]:
    """One epoch of at most `steps` full batches of whole texts, and a token dev file."""
    fitting = shuffled([it for it in read(source) if 0 < len(it["text"].strip()) <= WINDOW])
    dev, rest = fitting[:2], fitting[2:]
    train = rest[: min(steps, len(rest) // batch_size) * batch_size]
    return write(folder / f"train-{batch_size}.jsonl", train), write(folder / "dev.jsonl", dev)


def repeated(documents: list[Document], size: int) -> list[Document]:
    """`size` characters of unlabelled text, going round `documents` as often as that takes."""
    return first(({"text": document["text"]} for document in cycle(documents)), size)


def random_bert(folder: Path, shape: dict[str, Any], source: Path) -> Path:
    """A checkpoint without weights, and the labels of `source`, which the peers need."""
    documents = read(source)
    met = sorted({c for document in documents for c in document["text"] if not c.isspace()})
    # bert-base-chinese has about 10,000 one-character tokens.
    filler = map(chr, range(0x4E00, 0x4E00 + 10_000))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[unused1]", *dict.fromkeys([*met, *filler])]
    labels = sorted({label for document in documents for *_, label in document["label"]})
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(shape))
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in tokens[:10_000]), "utf-8")
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder
