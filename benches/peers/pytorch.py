"""Prediction and training steps in PyTorch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from peers.crf import best_scores
from peers.inputs import Batch, Design
from peers.network import Network, crf_loss, load


def start(design: Design, device: str, compiled: bool) -> Network:
    if design.weights is None:
        with torch.device(device):
            network = load(design)
    else:
        network = load(design).to(device)
    # cuDNN's attention makes a plan for each new length, which costs more than it saves.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cuda.matmul.allow_tf32 = True
    if compiled:
        from torch._dynamo import config
        from torch.fx.experimental import _config as shapes

        shapes.use_duck_shape = False  # Sizes that are equal by chance must not recompile.
        config.specialize_float = True
        for layer in network.bert.layers:  # They share one compilation.
            layer.compile(dynamic=True)
    return network


def emit(network: Network, batch: Batch, is_padded: bool) -> Tensor:
    device = network.characters.device
    inputs = (torch.from_numpy(array).to(device, non_blocking=True) for array in batch[:-1])
    emissions: Tensor = network(*inputs, torch.from_numpy(batch.lengths) if is_padded else None)
    return emissions


class Predictor:
    def __init__(self, design: Design, device: str, bf16: bool, compiled: bool, streams: int):
        if streams > 1:
            torch.set_num_threads(1)
        self.network = start(design, device, compiled).eval()
        constraints = torch.from_numpy(design.tags.constraints()).to(device)
        self.on_device = self.network.transitions.detach() + constraints
        self.transitions = self.on_device.cpu().numpy()
        if bf16:  # Quicker than autocast, which would convert the weights at each call.
            self.network.bfloat16()
        if bf16 and device == "cuda":  # What autocast gives cuDNN's LSTM.
            self.network.encoder.half()

    @torch.inference_mode()
    def emissions(self, batch: Batch) -> NDArray[np.float32]:
        return emit(self.network, batch, len(batch.ids) > 1).cpu().numpy()

    @torch.inference_mode()
    def scores(self, batch: Batch) -> Any:
        """Viterbi's forward pass: on the device for many texts, but quicker on the host for one."""
        if len(batch.ids) == 1:
            return best_scores(self.emissions(batch), self.transitions)
        return best_scores(emit(self.network, batch, True), self.on_device, torch).cpu().numpy()


class Trainer:
    def __init__(self, design: Design, device: str, bf16: bool, compiled: bool) -> None:
        self.network, self.device, self.bf16 = start(design, device, compiled), device, bf16
        if bf16 and device == "cpu" and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
            # Autocast would send it the LSTM regardless.
            torch.backends.mkldnn.set_flags(False)  # type: ignore[no-untyped-call]
        self.constraints = torch.from_numpy(design.tags.constraints()).to(device)
        self.parameters = list(self.network.parameters())
        self.optimizer = torch.optim.AdamW(self.parameters, 5e-5, weight_decay=0.01, fused=True)
        self.loss = torch.zeros(())

    def step(self, batch: Batch, gold: NDArray[np.int64]) -> None:
        tags, lengths = (
            torch.from_numpy(array).to(self.device, non_blocking=True)
            for array in (gold, batch.lengths)
        )
        with torch.autocast(self.device, torch.bfloat16, self.bf16):
            emissions = emit(self.network, batch, True)[:, : gold.shape[1]]
        loss = crf_loss(emissions, self.network.transitions + self.constraints, tags, lengths)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.loss = loss.detach()

    def finish(self) -> None:
        """Waits for the device."""
        if not self.loss.isfinite():
            raise SystemExit("the loss is not a number")
