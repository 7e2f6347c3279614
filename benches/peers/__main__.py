"""Times one peer, and prints a line of JSON for each result. `compare.py` starts it."""

import argparse
import json
import random
import resource
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from peers.crf import best_paths, best_scores
from peers.inputs import Batch, Design, Window, by_length, lines, windows

if TYPE_CHECKING:
    from peers.pytorch import Predictor

POOL = 50  # As in hanspan's training: texts are sorted by length within this many batches.


class Runtime(Protocol):
    transitions: NDArray[np.float32]

    def emissions(self, batch: Batch) -> NDArray[np.float32]: ...


def report(case: str, characters: int, seconds: float, **rest: object) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = {"case": case, "characters": characters, "seconds": seconds, "peak": peak}
    print(json.dumps(result | rest), flush=True)


def documents(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in lines(path)]


def await_turn(args: argparse.Namespace) -> None:
    """Lets several peers load and compile at once, and then be timed one by one."""
    if args.wait:
        report("ready", 0, 0)
        sys.stdin.readline()


def open_runtime(args: argparse.Namespace, design: Design) -> Runtime:
    if args.runtime == "pytorch":
        from peers.pytorch import Predictor

        return Predictor(design, args.device, args.precision == "bf16", args.compile, args.streams)
    from peers.runtimes import OnnxRuntime, OpenVino

    kind = OnnxRuntime if args.runtime == "onnxruntime" else OpenVino
    return kind(args.converted, args.precision, args.streams)


def first_answer(args: argparse.Namespace, design: Design) -> None:
    text = documents(args.single)[0]["text"][: design.model["window"]]
    open_runtime(args, design).emissions(design.batch([text]))
    report("first", len(text), 0)


def predict(args: argparse.Namespace, design: Design) -> None:
    runtime = open_runtime(args, design)
    is_gpu = args.device != "cpu"

    def cut(path: Path | None) -> tuple[list[str], list[tuple[int, Window]]]:
        texts = [document["text"] for document in documents(path)] if path else []
        width = design.model["window"]
        return texts, [(n, piece) for n, text in enumerate(texts) for piece in windows(text, width)]

    def batch(pieces: list[tuple[int, Window]], group: Sequence[int]) -> Batch:
        multiple = 8 if is_gpu and len(group) > 1 else 1
        return design.batch([pieces[index][1].text for index in group], multiple)

    def viterbi(batch: Batch) -> object:
        scores = cast("Predictor", runtime).scores(batch)
        return best_paths(scores, runtime.transitions, batch.lengths)

    (singles, alone), (texts, pieces) = cut(args.single), cut(args.bulk)
    cases: list[tuple[str, list[str], list[list[int]], list[Batch]]] = []
    if singles:
        cases.append(("single", singles, [], [batch(alone, [n]) for n in range(len(alone))]))
    for tokens in args.batch_tokens if texts else ():
        groups = by_length([piece.text for _, piece in pieces], tokens)
        cases.append(("bulk", texts, groups, [batch(pieces, group) for group in groups]))
    works: list[Callable[[Batch], Any]] = [runtime.emissions, *[viterbi] * args.viterbi]

    with ThreadPoolExecutor(args.streams) as pool:
        each = pool.map if args.streams > 1 else map
        # These plan for each new shape, which a long job pays for only once.
        plans = is_gpu or args.compile or args.runtime == "openvino"
        for *_, batches in cases if plans else cases[:1]:
            list(each(works[-1], batches if plans else batches[-args.streams :]))
        await_turn(args)
        for case, timed, groups, batches in cases:
            for work in works:
                started = perf_counter()
                outputs = list(each(work, batches))
                seconds = perf_counter() - started
                found = None
                if groups and not args.viterbi:
                    paths: dict[int, list[int]] = {}
                    for group, inputs, emissions in zip(groups, batches, outputs, strict=True):
                        scores = best_scores(emissions, runtime.transitions)
                        best = best_paths(scores, runtime.transitions, inputs.lengths)
                        paths.update(zip(group, best, strict=True))
                    found = entities(design, texts, pieces, paths)
                size, has_viterbi = sum(map(len, timed)), work is viterbi
                report(case, size, seconds, viterbi=has_viterbi, entities=found)


def entities(
    design: Design, texts: list[str], pieces: list[tuple[int, Window]], paths: dict[int, list[int]]
) -> list[list[dict[str, Any]]]:
    """Joins the windows of each text, and trims white space, as hanspan does."""
    found: list[list[dict[str, Any]]] = [[] for _ in texts]
    for index, (number, (text, offset, keep)) in enumerate(pieces):
        for first, last, label in design.tags.decode(paths[index]):
            inside, before = text[first:last], found[number]
            start = offset + last - len(inside.lstrip())
            end = offset + first + len(inside.rstrip())
            is_kept = end > keep.start and start < min(end, keep.stop)
            if is_kept and not (before and start < before[-1]["end"]):
                before.append({"start": start, "end": end, "label": label})
    return found


def train(args: argparse.Namespace, design: Design) -> None:
    from peers.pytorch import Trainer

    trainer = Trainer(design, args.device, args.precision == "bf16", args.compile)
    runs = []
    for size, path in zip(args.batch_size, args.train, strict=True):
        data, steps = documents(path), []
        for first in range(0, len(data), POOL * size):
            pool = sorted(data[first : first + POOL * size], key=lambda it: -len(it["text"]))
            for group in (pool[at : at + size] for at in range(0, len(pool), size)):
                texts = [document["text"] for document in group]
                gold = np.array([design.tags.encode(it["label"], len(texts[0])) for it in group])
                steps.append((design.batch(texts, 1 if args.device == "cpu" else 8), gold))
        random.Random(1).shuffle(steps)
        runs.append((size, steps))
        for step in steps[:2] if args.wait else ():
            trainer.step(*step)
    trainer.finish()
    await_turn(args)
    for size, steps in runs:
        warm_up, times = min(100, -(-len(steps) // 5)), [perf_counter()]
        for stretch in (steps[:warm_up], steps[warm_up:]):
            for step in stretch:
                trainer.step(*step)
            trainer.finish()
            times.append(perf_counter())
        counts = [int(batch.lengths.sum()) for batch, _ in steps]
        report("overall", sum(counts), times[2] - times[0], batch_size=size)
        report("steady", sum(counts[warm_up:]), times[2] - times[1], batch_size=size)


def main() -> None:
    jobs = {"predict": predict, "first": first_answer, "train": train}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("runtime", choices=["pytorch", "onnxruntime", "openvino"])
    parser.add_argument("precision", choices=["f32", "bf16", "int8"])
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--converted", type=Path, help="what peers.convert wrote")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--streams", type=int, default=1, help="batches at once, a core each")
    parser.add_argument("--single", type=Path, help="texts to tag one at a time")
    parser.add_argument("--bulk", type=Path, help="texts to tag in batches")
    parser.add_argument("--batch-tokens", type=int, nargs="+", default=[512])
    parser.add_argument("--viterbi", action="store_true", help="also time PyTorch with decoding")
    parser.add_argument("--train", type=Path, nargs="+", help="a file for each batch size")
    parser.add_argument("--batch-size", type=int, nargs="+")
    parser.add_argument("--wait", action="store_true", help="warm up, then wait for a line")
    args = parser.parse_args()
    jobs[args.job](args, Design.open(args.model))


main()
