"""Converts a model for ONNX Runtime or OpenVINO."""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from peers.inputs import Batch, Design, lines
from peers.network import Layer, load

EXAMPLE = ["小球做匀加速直线运动", "求加速度"]


class FusedAttention(torch.autograd.Function):
    """ONNX Runtime's own operator, which its optimiser finds only in graphs that it knows."""

    @staticmethod
    def forward(_: Any, hidden: Tensor, *__: Any) -> Tensor:
        return hidden.clone()  # Tracing needs only the shape.

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        attention = graph.op("com.microsoft::Attention", *inputs[:-1], num_heads_i=inputs[-1])
        return attention.setType(inputs[0].type())


def fused_attention(layer: Layer, hidden: Tensor, mask: Tensor) -> Any:
    inputs = (hidden, layer.qkv.weight.t(), layer.qkv.bias, mask.flatten(1).sum(1).int())
    return FusedAttention.apply(*inputs, layer.heads)


def plain_attention(layer: Layer, hidden: Tensor, mask: Tensor) -> Tensor:
    """The pattern that OpenVINO fuses. The export of PyTorch's operator adds checks to it."""
    width = layer.qkv.in_features
    size, shape = width // layer.heads, (hidden.shape[0], hidden.shape[1])
    query, key, value = (
        part.reshape(*shape, -1, size) for part in layer.qkv(hidden).split(width, 2)
    )
    scores = query.transpose(1, 2) @ key.permute(0, 2, 3, 1) * size**-0.5
    weights = (scores + (mask.float() - 1) * 1e4).softmax(3)
    context: Tensor = (weights @ value.transpose(1, 2)).transpose(1, 2).reshape(*shape, width)
    return context


def export(design: Design, attend: Callable[..., Any], path: Path) -> None:
    """Writes the network as ONNX, and the CRF's transitions beside the folder that it is in."""
    network = load(design).eval().requires_grad_(False)
    transitions = network.transitions.numpy() + design.tags.constraints()
    np.save(path.parents[1] / "transitions.npy", transitions)
    for layer in network.bert.layers:
        layer.__dict__["attend"] = partial(attend, layer)
    axes = {name: {0: "texts", 1: "tokens"} for name in Batch._fields}
    axes["words"][2] = axes["places"][2] = "most"
    axes |= {"lengths": {0: "texts"}, "emissions": {0: "texts", 1: "characters"}}
    torch.onnx.export(
        network,
        tuple(map(torch.from_numpy, design.batch(EXAMPLE))),
        path,
        input_names=list(Batch._fields),
        output_names=["emissions"],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def for_onnxruntime(design: Design, scratch: Path, target: Path, has_vnni: bool) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    export(design, fused_attention, scratch)
    model = optimize_model(str(scratch), "bert", opt_level=0).model
    # An LSTM is quantised only if its input's type is known, and inference stops at fused nodes.
    for name in [node.input[0] for node in model.graph.node if node.op_type == "LSTM"]:
        known = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        model.graph.value_info.append(known)
    quantize_dynamic(
        model,
        target,
        ["MatMul", "Attention", "LSTM"],
        per_channel=True,
        reduce_range=not has_vnni,  # Without VNNI, sums of full-range products saturate.
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def for_openvino(design: Design, scratch: Path, target: Path) -> None:
    import openvino

    export(design, plain_attention, scratch)
    openvino.save_model(openvino.Core().read_model(scratch), target, compress_to_fp16=False)


def quantise(design: Design, source: Path, target: Path, texts: list[str]) -> None:
    import nncf
    import openvino

    floats = openvino.Core().read_model(source)
    batches = [design.batch([text[: design.model["window"]]]) for text in texts]
    names = [port.any_name for port in floats.inputs]
    model = nncf.quantize(
        floats,
        nncf.Dataset(batches, lambda batch: {name: getattr(batch, name) for name in names}),
        subset_size=len(batches),
        model_type=nncf.ModelType.TRANSFORMER,
    )
    openvino.save_model(model, target, compress_to_fp16=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("target", type=Path, help="such as FOLDER/openvino-int8.xml")
    parser.add_argument("--calibration", type=Path, required=True, help="training texts, as JSONL")
    parser.add_argument("--vnni", action="store_true", help="the CPU has these instructions")
    args = parser.parse_args()
    design, folder = Design.open(args.model), args.target.parent
    floats = folder / "openvino-f32.xml"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if args.target.suffix == ".onnx":
            for_onnxruntime(design, Path(scratch, "f32.onnx"), args.target, args.vnni)
        elif not floats.exists():
            for_openvino(design, Path(scratch, "f32.onnx"), floats)
    if args.target.name == "openvino-int8.xml":
        texts = [json.loads(line)["text"] for line in lines(args.calibration)]
        quantise(design, floats, args.target, texts)


if __name__ == "__main__":
    main()
