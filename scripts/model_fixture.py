"""Write tests/fixtures/model: a tiny BERT, and what PyTorch computes with it.

    pip install torch transformers safetensors
    python scripts/model_fixture.py

The network here follows the papers' equations to the letter, one text at a time and in f64,
and shares nothing with the Rust code but the names under which it saves its tensors.
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import BertConfig, BertModel

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "tests" / "fixtures" / "model"

HIDDEN, WORD, REDUCED, RADICAL, LSTM = 8, 5, 3, 2, 4
SHAPE = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "hidden_size": HIDDEN,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 18,
}
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[unused1]"]
CHARACTERS = list("小球做匀加速直线运动的质量为m2")
TOKENS = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "##m", *CHARACTERS, "the"]
WORDS = sorted(["小球", "匀加速", "匀加速直线运动", "加速", "直线", "直线运动", "运动", "质量"])
TAGS = ["O", "B-MAS", "I-MAS", "B-OBJ", "I-OBJ", "B-STA", "I-STA"]
DOCUMENTS = [
    ("小球做匀加速直线运动", [(0, 2, "OBJ"), (3, 10, "STA")]),
    ("球", [(0, 1, "OBJ")]),
    ("车的质量为 2M", [(0, 1, "OBJ"), (6, 8, "MAS")]),
]

TABLE_LINES = (ROOT / "datasets" / "characters.tsv").read_text("utf-8").splitlines()
TABLE = {line[0]: line.split("\t")[1:] for line in TABLE_LINES}
RADICALS = list(dict.fromkeys(["", *(part for row in TABLE.values() for part in row[:2])]))


def token(character: str) -> int:
    name = "[unused1]" if character.isspace() else character.lower()
    return TOKENS.index(name if name in TOKENS else "[UNK]")


def facts(character: str) -> list[str]:
    """Head radical, tail radical and Wubi code."""
    return TABLE.get(character, ["", "", ""])


def covering(text: str, index: int) -> list[tuple[str, int]]:
    """The words that cover a character, each with the character's offset in it."""
    starts = range(index + 1)
    found = [(w, index - s) for s in starts for w in WORDS if text.startswith(w, s)]
    return [(word, offset) for word, offset in found if offset < len(word)]


class Reference:
    """MMIEE-BERT, or with `concatenated` model-level fusion of placed words and glyphs."""

    def __init__(self, bert: BertModel, concatenated: bool) -> None:
        self.bert, self.concatenated = bert, concatenated
        self.fusion = "concatenation" if concatenated else "adapter"
        aligned = WORD if concatenated else HIDDEN
        width = HIDDEN + WORD + 25 if concatenated else HIDDEN
        fused = {
            "words.table": [len(WORDS), WORD],
            "words.reduce": [WORD, REDUCED],
            "words.probe": [1, REDUCED],
            "words.align.weight": [REDUCED, aligned],
            "words.align.bias": [aligned],
        }
        if concatenated:
            fused |= {"words.places": [18, REDUCED], "norm.gamma": [width], "norm.beta": [width]}
        else:
            fused |= {f"mix.{index}": [1, 1] for index in range(3)} | {
                "radicals.table": [len(RADICALS), RADICAL],
                "radicals.ends": [2, 1],
                "radicals.align.weight": [RADICAL, HIDDEN],
                "radicals.align.bias": [HIDDEN],
            }
        shapes = {f"{self.fusion}.{name}": shape for name, shape in fused.items()} | {
            "output.weight": [2 * LSTM, len(TAGS)],
            "output.bias": [len(TAGS)],
            "crf.transitions": [len(TAGS) + 1, len(TAGS) + 1],
        }
        self.own = {n: (0.7 * torch.randn(s)).requires_grad_() for n, s in shapes.items()}
        self.lstm = nn.LSTM(width, LSTM, num_layers=2, bidirectional=True)

    def fused(self, name: str) -> Tensor:
        return self.own[f"{self.fusion}.{name}"]

    def lexical(self, words: list[tuple[str, int]]) -> Tensor:
        """Equations 2-5, over a group padded to six words."""
        reduced = torch.zeros(6, REDUCED)
        for row, (word, offset) in enumerate(words):
            reduced[row] = self.fused("words.table")[WORDS.index(word)] @ self.fused("words.reduce")
            if self.concatenated:
                place = 0 if offset == 0 else 2 if offset == len(word) - 1 else 1
                reduced[row] += self.fused("words.places")[3 * (min(len(word), 6) - 1) + place]
        gram = reduced.T @ reduced
        raised = gram @ self.fused("words.align.weight")
        return torch.relu(self.fused("words.probe") @ raised + self.fused("words.align.bias"))

    def radical(self, character: str) -> Tensor:
        """Equations 6 and 7."""
        table = self.fused("radicals.table")
        ends = [table[RADICALS.index(part)] * bool(part) for part in facts(character)[:2]]
        raised = torch.stack(ends) @ self.fused("radicals.align.weight")
        mixed = self.fused("radicals.ends").T @ raised
        return torch.relu(mixed + self.fused("radicals.align.bias"))

    def emissions(self, text: str) -> Tensor:
        groups = [[], *(covering(text, index) for index in range(len(text))), []]
        words = torch.cat([self.lexical(group) for group in groups])

        def adapt(_layer: nn.Module, _inputs: object, hidden: Tensor) -> Tensor:
            """Equation 8."""
            if self.concatenated:
                return hidden
            radicals = torch.cat([self.radical(character) for character in ["", *text, ""]])
            own, word, radical = (self.fused(f"mix.{index}") for index in range(3))
            return own * hidden + word * words + radical * radicals

        ids = [TOKENS.index("[CLS]"), *map(token, text), TOKENS.index("[SEP]")]
        with self.bert.encoder.layer[0].register_forward_hook(adapt):
            hidden = self.bert(torch.tensor([ids])).last_hidden_state[0, 1:-1]
        if self.concatenated:
            keys = "abcdefghijklmnopqrstuvwxy"
            glyphs = torch.tensor([[facts(c)[2].count(key) for key in keys] for c in text])
            joined = torch.cat([hidden, words[1:-1], glyphs], 1)
            gamma, beta = self.fused("norm.gamma"), self.fused("norm.beta")
            hidden = nn.functional.layer_norm(joined, gamma.shape, gamma, beta)
        encoded: Tensor = self.lstm(hidden)[0]
        return encoded @ self.own["output.weight"] + self.own["output.bias"]

    def loss(self, emissions: Tensor, spans: list[tuple[int, int, str]]) -> Tensor:
        """Equations 16-18, over well-formed paths only."""
        names = [*TAGS, "edge"]
        illegal = [[b[0] == "I" and a[2:] != b[2:] for b in names] for a in names]
        scores = self.own["crf.transitions"].masked_fill(torch.tensor(illegal), -1e9)
        gold = [0] * len(emissions)
        for start, end, label in spans:
            gold[start:end] = [TAGS.index(f"I-{label}")] * (end - start)
            gold[start] = TAGS.index(f"B-{label}")
        path = scores[[-1, *gold], [*gold, -1]].sum() + emissions[range(len(gold)), gold].sum()
        totals = scores[-1, :-1] + emissions[0]
        for row in emissions[1:]:
            totals = torch.logsumexp(totals[:, None] + scores[:-1, :-1], 0) + row
        return torch.logsumexp(totals + scores[:-1, -1], 0) - path

    def export(self, of: Callable[[Tensor], Tensor], gradient: bool) -> dict[str, Tensor]:
        """Everything but BERT, in hanspan's layout."""
        tensors = {name: of(tensor) for name, tensor in self.own.items()}
        lstm = {name: of(tensor) for name, tensor in self.lstm.named_parameters()}
        for layer in range(2):
            ways = [f"l{layer}", f"l{layer}_reverse"]
            # Our one bias is the sum of PyTorch's two, and has the gradient of either.
            biases = [lstm[f"bias_ih_{w}"] + lstm[f"bias_hh_{w}"] * (not gradient) for w in ways]
            tensors |= {
                f"encoder.{layer}.input.weight": torch.cat(
                    [lstm[f"weight_ih_{w}"] for w in ways]
                ).T,
                f"encoder.{layer}.input.bias": torch.cat(biases),
                f"encoder.{layer}.recurrent": torch.stack([lstm[f"weight_hh_{w}"].T for w in ways]),
            }
        return tensors


def gradient_of(tensor: Tensor) -> Tensor:
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad


def bert_gradients(bert: BertModel) -> dict[str, Tensor]:
    """In hanspan's layout."""
    found = {name: gradient_of(tensor) for name, tensor in bert.named_parameters()}
    rows = [TOKENS.index(name) for name in SPECIAL + CHARACTERS]
    tensors = {
        "characters": found["embeddings.word_embeddings.weight"][rows],
        "bert.positions": found["embeddings.position_embeddings.weight"],
        "bert.token_type": found["embeddings.token_type_embeddings.weight"][:1],
        "bert.norm.gamma": found["embeddings.LayerNorm.weight"],
        "bert.norm.beta": found["embeddings.LayerNorm.bias"],
    }
    parts = {
        "qkv": [f"attention.self.{name}" for name in ("query", "key", "value")],
        "attended": ["attention.output.dense"],
        "attention_norm": ["attention.output.LayerNorm"],
        "up": ["intermediate.dense"],
        "down": ["output.dense"],
        "output_norm": ["output.LayerNorm"],
    }
    for layer in range(len(bert.encoder.layer)):
        for ours, theirs in parts.items():
            leaves = ("gamma", "beta") if ours.endswith("norm") else ("weight", "bias")
            for leaf, their_leaf in zip(leaves, ("weight", "bias"), strict=True):
                pieces = [found[f"encoder.layer.{layer}.{name}.{their_leaf}"] for name in theirs]
                tensors[f"bert.layers.{layer}.{ours}.{leaf}"] = torch.cat(pieces).t()
    return tensors


def write_checkpoints(bert: BertModel) -> None:
    """The same weights in each format, type and naming that checkpoints come in."""

    def variant(prefix: str, old_names: bool, dtype: torch.dtype) -> dict[str, Tensor]:
        def rename(name: str) -> str:
            old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
            return prefix + (old if old_names else name)

        return {rename(name): tensor.to(dtype) for name, tensor in bert.state_dict().items()}

    folder, variants = OUT / "bert", OUT / "variants"
    folder.mkdir(parents=True, exist_ok=True)
    variants.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(SHAPE, indent=2) + "\n")
    (folder / "vocab.txt").write_text("\n".join(TOKENS) + "\n", "utf-8")
    save_file(variant("bert.", True, torch.float32), folder / "model.safetensors")
    save_file(variant("", False, torch.float16), variants / "f16.safetensors")
    save_file(variant("", True, torch.bfloat16), variants / "bf16.safetensors")
    torch.save(variant("bert.", False, torch.float16), variants / "zip.bin")
    legacy = variant("bert.", True, torch.float32)
    # Checkpoints converted from TensorFlow keep their matrices as transposed views.
    legacy = {name: tensor.t().contiguous().t() for name, tensor in legacy.items()}
    torch.save(legacy, variants / "legacy.bin", _use_new_zipfile_serialization=False)


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    config = BertConfig.from_dict(SHAPE | {"vocab_size": len(TOKENS)})
    bert = BertModel(config, add_pooling_layer=False)
    bert.train(False)
    for name, tensor in bert.named_parameters():
        # Sixty-fourths, which f16 and bf16 hold exactly.
        tensor.data = torch.randint(-40, 41, tensor.shape) / 64 + name.endswith("Norm.weight")
    write_checkpoints(bert)
    (OUT / "words.txt").write_text("\n".join(WORDS) + "\n", "utf-8")
    lines = (json.dumps({"text": t, "label": s}, ensure_ascii=False) for t, s in DOCUMENTS)
    (OUT / "documents.jsonl").write_text("\n".join(lines) + "\n", "utf-8")

    for concatenated in (False, True):
        bert.zero_grad()
        model = Reference(bert, concatenated)
        emissions = [model.emissions(text) for text, _ in DOCUMENTS]
        losses = [model.loss(e, spans) for e, (_, spans) in zip(emissions, DOCUMENTS, strict=True)]
        loss = torch.stack(losses).mean(0, keepdim=True)
        torch.autograd.backward(loss)
        gradients = model.export(gradient_of, gradient=True) | bert_gradients(bert)
        tensors = model.export(Tensor.detach, gradient=False)
        tensors |= {f"gradient.{name}": tensor for name, tensor in gradients.items()}
        tensors |= {"emissions": torch.cat(emissions), "loss": loss}
        saved = {name: tensor.detach().float().contiguous() for name, tensor in tensors.items()}
        save_file(saved, OUT / f"{model.fusion}.safetensors")


if __name__ == "__main__":
    main()
