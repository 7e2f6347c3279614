"""Prediction in ONNX Runtime and OpenVINO, from what `convert.py` wrote."""

import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from peers.inputs import Batch


class OnnxRuntime:
    def __init__(self, converted: Path, precision: str, streams: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if streams > 1 else 0
        self.session = onnxruntime.InferenceSession(
            converted / f"onnxruntime-{precision}.onnx", options, ["CPUExecutionProvider"]
        )
        self.names = [wanted.name for wanted in self.session.get_inputs()]
        self.transitions: NDArray[np.float32] = np.load(converted / "transitions.npy")

    def emissions(self, batch: Batch) -> NDArray[np.float32]:
        inputs = {name: getattr(batch, name) for name in self.names}
        return np.asarray(self.session.run(None, inputs)[0])


class OpenVino:
    """It computes its floats in bf16 where the CPU has that."""

    def __init__(self, converted: Path, precision: str, streams: int) -> None:
        import openvino

        hint = {"PERFORMANCE_HINT": "LATENCY"}
        if streams > 1:
            hint = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(streams)}
        path = converted / f"openvino-{precision}.xml"
        self.model = openvino.Core().compile_model(path, "CPU", hint)
        self.names = [wanted.any_name for wanted in self.model.inputs]
        self.transitions: NDArray[np.float32] = np.load(converted / "transitions.npy")
        self.own = threading.local()

    def emissions(self, batch: Batch) -> NDArray[np.float32]:
        if not hasattr(self.own, "request"):
            self.own.request = self.model.create_infer_request()
        inputs = [getattr(batch, name) for name in self.names]
        return np.asarray(self.own.request.infer(inputs, share_inputs=True)[0])
