"""Times hanspan beside PyTorch, ONNX Runtime and OpenVINO on the CPU, and prints Markdown tables.

The peers are charged for the network alone, and hanspan for everything from text to entities.
Each figure comes from a process of its own. Install benches/requirements.txt first.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TypeVar

import processes
import workload
from processes import Failure, Process, Result, markdown, speed
from workload import MECHANICS, Document

SECTIONS = ["predict", "start", "scaling", "train"]
PEERS = ["pytorch-f32", "pytorch-bf16", "onnxruntime-int8", "openvino-f32", "openvino-int8"]
NAMES = {"pytorch": "PyTorch", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
SUFFIXES = {"onnxruntime": ".onnx", "openvino": ".xml"}
CPU = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
HAS_BF16 = "bf16" in CPU
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

T = TypeVar("T")


def named(peer: str) -> str:
    runtime, precision = peer.split("-")
    return f"{NAMES[runtime]} {'bf16' if peer == 'openvino-f32' and HAS_BF16 else precision}"


def megabytes(result: Result) -> str:
    return f"{result['peak'] / (1e6 if sys.platform == 'darwin' else 1e6 / 1024):,.0f}"


def build() -> dict[str, Path]:
    command = "cargo build --release --bin hanspan --bench library --message-format json"
    output = subprocess.check_output(command.split(), cwd=Path(__file__).parent, text=True)
    built = [it for it in workload.parse(output) if it.get("executable")]
    return {it["target"]["name"]: Path(it["executable"]) for it in built}


class Comparison:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.has_failed = args, work, False
        self.peers: list[str] = [peer for peer in args.peers if HAS_BF16 or "bf16" not in peer]
        self.models = {"hanspan": args.model} | ({"student": args.student} if args.student else {})
        self.calibration = workload.first(self.read(args.calibration), args.calibration_size)
        weights = (args.model / "weights.safetensors").stat()
        key = repr([weights.st_size, weights.st_mtime_ns, self.calibration, "vnni" in CPU])
        self.converted = args.cache / hashlib.sha256(key.encode()).hexdigest()[:16]

    def hanspan(self, *arguments: object) -> str:
        command = [self.args.hanspan, *map(str, arguments)]
        return subprocess.check_output(command, encoding="utf-8")

    def read(self, path: Path) -> list[Document]:
        """A corpus file, or JSON Lines that have only a text."""
        if path.suffix != ".jsonl":
            documents = workload.parse(self.hanspan("data", "convert", path, "--to", "jsonl"))
        else:
            documents = workload.read(path)
        kept = ({"text": it["text"], "label": it.get("label", [])} for it in documents)
        return workload.shuffled([it for it in kept if it["text"].strip()])

    def each(self, jobs: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """The results of the jobs that succeed."""
        results = {}
        for name, job in jobs.items():
            started = perf_counter()
            try:
                results[name] = job()
                print(f"{name}: {perf_counter() - started:.0f} s", file=sys.stderr)
            except Failure as error:
                self.has_failed = True
                print(f"{name} FAILED: {error}", file=sys.stderr)
        return results

    def convert(self, peer: str) -> None:
        target = self.converted / (peer + SUFFIXES[peer.split("-")[0]])
        if not target.exists():
            self.converted.mkdir(parents=True, exist_ok=True)
            calibration = workload.write(self.work / "calibration.jsonl", self.calibration)
            options = [self.args.model, target, "--calibration", calibration]
            processes.peer(options + ["--vnni"] * ("vnni" in CPU), 3600, "peers.convert").finish()

    def prepare(self) -> None:
        needy = [peer for peer in self.peers if peer.split("-")[0] in SUFFIXES]
        self.each({f"converting for {named(peer)}": partial(self.convert, peer) for peer in needy})

    def peer(self, job: str, peer: str, *options: object) -> Process:
        model = ["--model", self.args.model, "--converted", self.converted]
        return processes.peer([job, *peer.split("-"), *model, *options], self.args.timeout)

    def tagging(self, model: Path) -> Process:
        options = ["--model", model, "--device", "cpu"]
        return processes.start_tagging(self.args.hanspan, options, self.args.timeout)

    def f1(self, gold: list[Document], result: Result) -> str:
        if not any(document["label"] for document in gold):
            return ""
        found = zip(gold, result["entities"], strict=True)
        predictions = ({"text": it["text"], "entities": entities} for it, entities in found)
        path = workload.write(self.work / "predictions.jsonl", predictions)
        scores = self.hanspan("eval", "--predictions", path, self.work / "bulk.jsonl", "--json")
        return f"{100 * json.loads(scores)['micro']['f1']:.2f}"

    def predict(self, path: Path) -> str:
        args, documents = self.args, self.read(path)
        single, bulk = workload.first(documents, args.single), workload.first(documents, args.bulk)
        alone = ["--single", workload.write(self.work / "single.jsonl", single)]
        together = ["--bulk", workload.write(self.work / "bulk.jsonl", bulk)]

        def library(model: Path, precision: str) -> tuple[Result, Result]:
            options = ["--bench", "--entities", "--model", model, "--precision", precision]
            process = Process([args.library, *options, *alone, *together], args.timeout)
            return process.answer(), process.answer() | {"peak": process.finish()}

        def command_line(model: Path) -> tuple[Result, Result]:
            tagging = self.tagging(model)
            processes.one_by_one(tagging, single[-1:])
            one, many = processes.one_by_one(tagging, single), processes.all_at_once(tagging, bulk)
            return one, many | {"peak": tagging.finish()}

        def peer(name: str) -> tuple[Result, Result]:
            """In bulk, the best of all cores on each batch and of a batch on each core."""
            sizes = ["--batch-tokens", *args.batch_tokens]
            one, *many = self.peer("predict", name, *alone, *together, *sizes).results()
            if CORES > 1:
                sizes = ["--streams", CORES, "--batch-tokens", min(args.batch_tokens)]
                many += self.peer("predict", name, *together, *sizes).results()
            return one, max(many, key=speed)

        jobs: dict[str, Callable[[], tuple[Result, Result]]] = {}
        for name, model in self.models.items():
            jobs[f"{name}, library (auto)"] = partial(library, model, "auto")
            jobs[f"{name}, command line"] = partial(command_line, model)
        jobs["hanspan, library, forced to f32"] = partial(library, args.model, "f32")
        results = self.each(jobs | {named(name): partial(peer, name) for name in self.peers})
        ours = results.get("hanspan, library (auto)")
        rows = [
            [
                name.replace("auto", many.get("precision", "")),
                f"{1000 * one['seconds'] / len(single):,.1f}",
                f"{speed(ours[0]) / speed(one):.2f}" if ours else "",
                f"{speed(many):,.0f}",
                f"{speed(ours[1]) / speed(many):.2f}" if ours else "",
                megabytes(many),
                self.f1(bulk, many),
            ]
            for name, (one, many) in results.items()
        ]
        length = workload.characters(bulk) / len(bulk)
        title = f"Prediction: {len(bulk)} texts of {path.name}, {length:.0f} characters on average"
        ratio = "Time against hanspan"
        header = ["", "One text, ms", ratio, "Bulk, characters/s", ratio, "Peak MB", "F1"]
        return markdown(title, header, rows)

    def start(self) -> str:
        text = self.read(self.args.texts[0])[:1]
        path = workload.write(self.work / "single.jsonl", text)

        def first_answer(launch: Callable[[], Process]) -> Result:
            runs = []
            for _ in range(2):  # The first may find the files on disk, and not in memory.
                process = launch()
                process.send(workload.line({"text": text[0]["text"]}))
                process.answer()
                runs.append({"seconds": perf_counter() - process.started, "peak": process.finish()})
            return min(runs, key=lambda run: run["seconds"])

        launches = {name: partial(self.tagging, model) for name, model in self.models.items()}
        launches |= {named(p): partial(self.peer, "first", p, "--single", path) for p in self.peers}
        results = self.each({name: partial(first_answer, it) for name, it in launches.items()})
        rows = [[name, f"{it['seconds']:.2f}", megabytes(it)] for name, it in results.items()]
        return markdown("From process start to first answer", ["", "Seconds", "Peak MB"], rows)

    def scaling(self) -> str:
        documents = self.read(self.args.texts[-1])

        def tag(size: int, is_one_line: bool) -> Result:
            texts = workload.repeated(documents, size)
            if is_one_line:
                texts = [{"text": "".join(it["text"] for it in texts)}]
            path = workload.write(self.work / "large.jsonl", texts)
            command = [self.args.hanspan, "predict", "--input", path, "--output", os.devnull]
            command += ["--model", self.args.scaling_model or self.args.model, "--device", "cpu"]
            process = Process(command, self.args.timeout)
            peak, seconds = process.finish(), perf_counter() - process.started
            return {"characters": workload.characters(texts), "seconds": seconds, "peak": peak}

        results = self.each(
            {
                f"{kind}, {times}x": partial(tag, times * self.args.scaling, kind == "One line")
                for kind in ("One line", "Many lines")
                for times in (1, 10)
            }
        )
        rows = [
            [name, f"{it['characters']:,}", f"{it['seconds']:.2f}", megabytes(it)]
            for name, it in results.items()
        ]
        return markdown(
            "Ten times the input, loading included", ["", "Characters", "Seconds", "Peak MB"], rows
        )

    def train(self) -> str:
        args, source = self.args, MECHANICS / "train.jsonl"
        shape = tomllib.loads((args.model / "config.toml").read_text("utf-8"))["bert"]
        bert = workload.random_bert(self.work / "bert", shape, source)
        files = workload.training_files(source, self.work, args.steps, args.batch_size)

        def ours(precision: str) -> Result:
            options = ["--device", "cpu", "--precision", precision, "--out", self.work / "trained"]
            options += ["--set", f"training.batch_size={args.batch_size}"]
            outcome = processes.train(args.hanspan, bert, files, options, args.timeout)
            speeds = [outcome[f"{kind}characters_per_second"] for kind in ("", "steady_")]
            return outcome | {"speeds": speeds}

        def peer(name: str) -> Result:
            options = ["--model", bert, "--train", files[0], "--batch-size", args.batch_size]
            overall, steady = self.peer("train", name, *options).results()
            return steady | {"speeds": [speed(overall), speed(steady)]}

        jobs = {f"hanspan {precision}": partial(ours, precision) for precision in ("auto", "f32")}
        jobs |= {named(name): partial(peer, name) for name in self.peers if "pytorch" in name}
        results, rows = self.each(jobs), []
        for name, result in results.items():
            best = results.get("hanspan auto", result)["speeds"]
            pairs = zip(result["speeds"], best, strict=True)
            cells = [cell for own, top in pairs for cell in (f"{own:,.0f}", f"{top / own:.2f}")]
            rows.append([name, *cells, megabytes(result)])
        ratio = "Time against hanspan"
        header = ["", "Characters/s", ratio, "After the first fifth", ratio, "Peak MB"]
        return markdown(f"Training: {args.steps} steps of {args.batch_size} texts", header, rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, cache = parser.add_argument, Path(tempfile.gettempdir(), "hanspan-peers")
    add("model", type=Path, help="a trained MMIEE-BERT's folder")
    add("texts", type=Path, nargs="*", default=[MECHANICS / "dev.jsonl"], help="labelled or not")
    add("--student", type=Path, help="a second model, for hanspan only")
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="what to run")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="bf16 needs a CPU that has it")
    add("--single", type=int, default=2000, help="characters to tag a text at a time")
    add("--bulk", type=int, default=6000, help="characters to tag in bulk, and to score")
    add("--batch-tokens", nargs="+", type=int, default=[512, 1536], help="for the peers to try")
    add("--scaling", type=int, default=4000, help="characters in the smaller input")
    add("--scaling-model", type=Path, help="a quicker model, to reach larger inputs")
    add("--steps", type=int, default=15, help="training steps")
    add("--batch-size", type=int, default=4, help="texts in a training step")
    add("--prepare", action="store_true", help="only convert the model for the peers")
    add("--calibration", type=Path, default=MECHANICS / "train.jsonl", help="its training texts")
    add("--calibration-size", type=int, default=3000, help="characters of them to quantise on")
    add("--cache", type=Path, default=cache, help="where conversions are kept")
    add("--hanspan", type=Path, help="the program; without it, Cargo builds one")
    add("--library", type=Path, help="benches/library.rs, likewise")
    add("--timeout", type=float, default=900, help="seconds for each process")
    return parser.parse_intermixed_args()


def main() -> None:
    args = parse_arguments()
    needs_library = "predict" in args.sections and not args.prepare
    if not args.hanspan or (needs_library and not args.library):
        built = build()
        args.hanspan = args.hanspan or built["hanspan"]
        args.library = args.library or built["library"]
    with tempfile.TemporaryDirectory() as work:
        comparison = Comparison(args, Path(work))
        if args.prepare or {"predict", "start"} & set(args.sections):
            comparison.prepare()
        for section in [] if args.prepare else args.sections:
            for inputs in [[path] for path in args.texts] if section == "predict" else [[]]:
                print(getattr(comparison, section)(*inputs), end="", flush=True)
    raise SystemExit(comparison.has_failed)


if __name__ == "__main__":
    main()
