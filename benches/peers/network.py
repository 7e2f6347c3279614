"""MMIEE-BERT in PyTorch. Modules have the names of hanspan's weights."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from peers.inputs import CLASSES, LONGEST_PLACED, RADICALS, Design


def table(rows: int, width: int, deviation: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.empty(rows, width).normal_(std=deviation))


def pick(rows: Tensor, ids: Tensor) -> Tensor:
    """Row 0 stands for nothing: it is zero, and stays so."""
    return functional.embedding(ids, rows, padding_idx=0)


class Layer(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        hidden, inner = design.bert["hidden_size"], design.bert["intermediate_size"]
        self.heads = design.bert["num_attention_heads"]
        self.dropout = design.model["backbone"]["dropout"]
        self.qkv, self.attended = nn.Linear(hidden, 3 * hidden), nn.Linear(hidden, hidden)
        self.up, self.down = nn.Linear(hidden, inner), nn.Linear(inner, hidden)
        self.attention_norm = nn.LayerNorm(hidden, design.bert["layer_norm_eps"])
        self.output_norm = nn.LayerNorm(hidden, design.bert["layer_norm_eps"])

    def attend(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        heads = (part.unflatten(2, (self.heads, -1)) for part in self.qkv(hidden).chunk(3, 2))
        query, key, value = (part.transpose(1, 2) for part in heads)
        rate = self.dropout if self.training else 0.0
        context = functional.scaled_dot_product_attention(query, key, value, mask, rate)
        return context.transpose(1, 2).flatten(2)

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        def drop(x: Tensor) -> Tensor:
            return functional.dropout(x, self.dropout, self.training)

        hidden = self.attention_norm(hidden + drop(self.attended(self.attend(hidden, mask))))
        inner = functional.gelu(self.up(hidden))
        output: Tensor = self.output_norm(hidden + drop(self.down(inner)))
        return output


class Bert(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        hidden = design.bert["hidden_size"]
        layers = design.model["backbone"].get("layers", design.bert["num_hidden_layers"])
        self.positions = table(design.bert["max_position_embeddings"], hidden, 0.02)
        self.token_type = table(1, hidden, 0.02)
        self.norm = nn.LayerNorm(hidden, design.bert["layer_norm_eps"])
        self.dropout = nn.Dropout(design.model["backbone"]["dropout"])
        self.layers = nn.ModuleList(Layer(design) for _ in range(layers))


class Words(nn.Module):
    """Equations 2-5, as a sum over each character's words."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        features = design.model["features"]
        size, reduced = features["word_size"], features["reduced_size"]
        self.table = table(1 + max(1, len(design.lexicon)), size)
        self.reduce = table(size, reduced, size**-0.5)
        is_placed = features.get("word_positions")
        self.places = table(1 + 3 * LONGEST_PLACED, reduced) if is_placed else None
        self.probe = table(1, reduced, reduced**-0.5)
        self.align = nn.Linear(reduced, design.bert["hidden_size"])

    def forward(self, words: Tensor, places: Tensor) -> Tensor:
        r = pick(self.table, words) @ self.reduce  # [texts, tokens, words, reduced]
        if self.places is not None:
            r = r + pick(self.places, places)
        return functional.relu(self.align(((r * self.probe).sum(3, keepdim=True) * r).sum(2)))


class Radicals(nn.Module):
    """Equations 6 and 7."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        size = design.model["features"]["radical_size"]
        self.table, self.ends = table(RADICALS, size), table(2, 1, 0.5)
        self.align = nn.Linear(size, design.bert["hidden_size"])

    def forward(self, radicals: Tensor) -> Tensor:
        return functional.relu(self.align((pick(self.table, radicals) * self.ends).sum(2)))


class Adapter(nn.Module):
    """Equation 8."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.words, self.radicals = Words(design), Radicals(design)
        self.mix = nn.ParameterList(torch.ones(1, 1) for _ in range(3))

    def forward(self, hidden: Tensor, words: Tensor, places: Tensor, radicals: Tensor) -> Tensor:
        own, word, radical = self.mix
        evidence: Tensor = word * self.words(words, places) + radical * self.radicals(radicals)
        return evidence + hidden.mul(own)


class Network(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        hidden, encoder = design.bert["hidden_size"], design.model["encoder"]
        tags = len(design.tags.parts)
        self.characters = table(len(design.vocabulary), hidden, 0.02)
        has_classes = design.model["features"].get("class")
        self.classes = table(1 + CLASSES, hidden) if has_classes else None
        self.bert, self.adapter = Bert(design), Adapter(design)
        self.before_adapter = design.model["fusion"]["after_layer"]
        self.encoder = nn.LSTM(
            hidden, encoder["size"], encoder["layers"], batch_first=True, bidirectional=True
        )
        self.dropout = nn.Dropout(encoder["dropout"])
        self.output = nn.Linear(2 * encoder["size"], tags)
        self.transitions = table(tags + 1, tags + 1, 0.05)

    def forward(
        self,
        ids: Tensor,
        classes: Tensor,
        words: Tensor,
        places: Tensor,
        radicals: Tensor,
        lengths: Tensor | None,
    ) -> Tensor:
        """Emissions, [texts, characters, tags]. `lengths` is on the host; None means no padding."""
        mask = None if lengths is None else (ids != 0)[:, None, None]
        hidden = functional.embedding(ids, self.characters) + self.bert.token_type
        if self.classes is not None:
            hidden = hidden + pick(self.classes, classes)
        hidden = self.bert.dropout(self.bert.norm(hidden + self.bert.positions[: ids.shape[1]]))
        layers = list(self.bert.layers)
        for layer in layers[: self.before_adapter]:
            hidden = layer(hidden, mask)
        hidden = self.adapter(hidden, words, places, radicals)
        for layer in layers[self.before_adapter :]:
            hidden = layer(hidden, mask)
        hidden = self.dropout(hidden[:, 1:-1]).to(self.encoder.all_weights[0][0].dtype)
        if lengths is None:
            hidden = self.encoder(hidden)[0]
        else:
            hidden = (self.packed if hidden.is_cuda else self.mirrored)(hidden, lengths)
        emissions: Tensor = self.output(self.dropout(hidden).to(self.output.weight.dtype))
        return emissions.float()

    def packed(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        """The BiLSTM over texts in order of falling length, as cuDNN takes them."""
        packed = pack_padded_sequence(hidden, lengths, batch_first=True)
        return pad_packed_sequence(self.encoder(packed)[0], batch_first=True)[0]

    def mirrored(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        """The same, with each text reversed for the backward pass: packing is slow on a CPU."""
        steps, last = torch.arange(hidden.shape[1]), lengths[:, None] - 1
        rows = torch.arange(hidden.shape[0])[:, None] * hidden.shape[1]
        mirror = rows + torch.where(steps <= last, last - steps, steps)
        start = (hidden.new_zeros(1, hidden.shape[0], self.encoder.hidden_size),) * 2

        def reverse(x: Tensor) -> Tensor:
            return functional.embedding(mirror, x.flatten(0, 1))

        def read(x: Tensor, weights: list[nn.Parameter]) -> Tensor:
            return torch.lstm(x, start, list(weights), True, 1, 0.0, self.training, False, True)[0]

        weights = self.encoder.all_weights
        for ahead, back in zip(weights[::2], weights[1::2], strict=True):
            hidden = torch.cat([read(hidden, ahead), reverse(read(reverse(hidden), back))], 2)
        return hidden


def crf_loss(emissions: Tensor, transitions: Tensor, gold: Tensor, lengths: Tensor) -> Tensor:
    """The mean negative log-likelihood of `gold`, [texts, characters]."""
    between, start, end = transitions[:-1, :-1], transitions[-1, :-1], transitions[:-1, -1]
    first, *rest = emissions.unbind(1)
    scores = [start + first]
    for step in rest:
        scores.append((scores[-1][:, :, None] + between).logsumexp(1) + step)
    texts, last = torch.arange(len(gold), device=gold.device), lengths - 1
    every_path = (torch.stack(scores)[last, texts] + end).logsumexp(1)
    before = functional.pad(gold[:, :-1], (1, 0), value=len(between))
    moves = transitions.flatten().take(before * len(transitions) + gold)
    steps = emissions.gather(2, gold[:, :, None])[:, :, 0] + moves
    is_text = torch.arange(gold.shape[1], device=gold.device) <= last[:, None]
    return (every_path - (steps * is_text).sum(1) - end[gold[texts, last]]).mean()


def load(design: Design) -> Network:
    """The network with the design's weights, or with random ones if it has none."""
    if design.weights is None:
        network = Network(design)
        for rows in (network.adapter.words.table, network.adapter.radicals.table):
            rows.data[0] = 0
        return network
    state = {}
    for name, saved in load_file(design.weights).items():
        tensor, parts = saved.float(), name.split(".")
        if parts[0] == "encoder":
            kind = {"weight": "weight_ih", "bias": "bias_ih", "recurrent": "weight_hh"}[parts[-1]]
            halves = tensor.unbind() if kind == "weight_hh" else tensor.chunk(2, -1)
            for half, way in zip(halves, ("", "_reverse"), strict=True):
                state[f"encoder.{kind}_l{parts[1]}{way}"] = half.t().contiguous()
                state[f"encoder.bias_hh_l{parts[1]}{way}"] = torch.zeros(half.shape[-1])
        elif name in ("classes", "adapter.words.table", "adapter.words.places"):
            state[name] = functional.pad(tensor, (0, 0, 1, 0))
        elif name == "adapter.radicals.table":
            state[name] = functional.pad(tensor[1:], (0, 0, 1, 0))
        else:
            ours = name.replace(".gamma", ".weight").replace(".beta", ".bias").removeprefix("crf.")
            state[ours] = tensor.t().contiguous() if parts[-1] == "weight" else tensor
    with torch.device("meta"):
        network = Network(design)
    network.load_state_dict(state, assign=True)
    return network
