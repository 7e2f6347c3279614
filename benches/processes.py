"""Runs hanspan and its peers, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from workload import Document, characters, line

# Has "case", "characters" and "seconds", and may have "peak" (as `ru_maxrss`) and "entities".
Result = dict[str, Any]

TRAINING = [
    "model.backbone.start=random",
    "training.group_by_length=true",
    "training.clip=1",
    "training.weight_decay=0.01",
    "training.checkpoint_seconds=0",
]


class Failure(Exception):
    """A process failed, or ran out of time."""


class Process:
    """A child with piped input and output, which is killed when its time is up."""

    def __init__(self, command: Sequence[object], timeout: float, **environment: str) -> None:
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.started, self.is_late = perf_counter(), False
        self.child = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            encoding="utf-8",
            env=os.environ | environment,
            process_group=0,
        )
        assert self.child.stdin and self.child.stdout
        self.input, self.output = self.child.stdin, self.child.stdout
        self.timer = threading.Timer(timeout, self.kill)
        self.allow(timeout)

    def allow(self, timeout: float) -> None:
        """Starts the time-out afresh."""
        self.timer.cancel()
        self.timer = threading.Timer(timeout, self.kill)
        self.timer.daemon = True
        self.timer.start()

    def kill(self) -> None:
        self.is_late = True
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)

    def send(self, text: str) -> None:
        with suppress(BrokenPipeError):  # `finish` gives the cause.
            self.input.write(text)
            self.input.flush()

    def answer(self) -> Any:
        """The next line of JSON. Some libraries print other things."""
        for text in self.output:
            if text.startswith("{"):
                return json.loads(text)
        self.finish()
        raise Failure("it gave no answer")

    def finish(self) -> int:
        """Waits for the end, and gives the peak memory."""
        with suppress(BrokenPipeError):
            self.input.close()
        rest = self.output.read()
        _, status, usage = os.wait4(self.child.pid, 0)
        self.timer.cancel()
        self.child.returncode = code = os.waitstatus_to_exitcode(status)
        if code:
            self.errors.seek(0)
            cause = "out of time" if self.is_late else f"exit status {code}"
            raise Failure(f"{cause}\n{(rest + self.errors.read())[-1500:]}")
        return usage.ru_maxrss

    def results(self) -> Iterator[Result]:
        yield from (json.loads(text) for text in self.output if text.startswith("{"))
        self.finish()


def peer(arguments: Sequence[object], timeout: float, module: str = "peers") -> Process:
    command = [sys.executable, "-m", module, *arguments]
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return Process(command, timeout, PYTHONPATH=os.pathsep.join(paths))


def start_tagging(hanspan: Path, options: Sequence[object], timeout: float) -> Process:
    return Process([hanspan, "predict", "--from", "jsonl", "--input", "-", *options], timeout)


def one_by_one(tagging: Process, documents: list[Document]) -> Result:
    """Sends each text only when the last has its answer."""
    requests = [line({"text": document["text"]}) for document in documents]
    started = perf_counter()
    for request in requests:
        tagging.send(request)
        tagging.output.readline() or tagging.answer()
    seconds = perf_counter() - started
    return {"case": "single", "characters": characters(documents), "seconds": seconds}


def all_at_once(tagging: Process, documents: list[Document]) -> Result:
    requests = "".join(line({"text": document["text"]}) for document in documents)
    started = perf_counter()
    threading.Thread(target=tagging.send, args=[requests], daemon=True).start()
    answers = [tagging.output.readline() or tagging.answer() for _ in documents]
    seconds = perf_counter() - started
    found = [json.loads(answer)["entities"] for answer in answers]
    size = characters(documents)
    return {"case": "bulk", "characters": size, "seconds": seconds, "entities": found}


def train(
    hanspan: Path, bert: Path, files: tuple[Path, Path], options: Sequence[object], timeout: float
) -> Result:
    """One epoch of the paper's model from random weights: `train --json`, and the peak memory."""
    command = [hanspan, "train", "--preset", "mmiee-paper", "--epochs", 1, "--json", "--overwrite"]
    command += ["--bert", bert, "--train", files[0], "--dev", files[1], *options]
    process = Process(command + [f"--set={setting}" for setting in TRAINING], timeout)
    outcome: Result = process.answer()
    return outcome | {"peak": process.finish()}


def speed(result: Result) -> float:
    """Characters a second."""
    return float(result["characters"] / result["seconds"])


def markdown(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    table = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return f"\n### {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in table)
