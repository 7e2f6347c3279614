"""Runs the portability suite on a GPU, and times hanspan there beside PyTorch.

Start it with gpu/run.sh. Each figure is printed as it comes, and the table last.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import processes
import workload
from processes import Failure, Process, speed
from workload import MECHANICS

SECTIONS = ["suite", "train", "predict"]
MODES = ["eager", "compiled"]


class Comparison:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.started = args, work, perf_counter()
        self.hanspan = args.programs / "hanspan"
        self.speeds: dict[str, dict[str, float]] = {}
        self.failures: list[str] = []
        self.verdicts: list[str] = []
        source = MECHANICS / "train.jsonl"
        shape = workload.BERT_TINY if args.tiny else workload.BERT_BASE
        self.bert = workload.random_bert(work / "bert", shape, source)
        self.files = {
            size: workload.training_files(source, work, args.steps, size)
            for size in args.batch_sizes
        }
        texts = workload.shuffled(workload.read(source))
        self.single = workload.first(texts, args.single)
        self.bulk = workload.repeated(texts, args.bulk)

    def say(self, text: str) -> None:
        print(f"[{perf_counter() - self.started:3.0f} s] {text}", flush=True)

    def allowed(self) -> float:
        """The seconds that the next step may take."""
        left = self.args.total - (perf_counter() - self.started)
        if left <= 0:
            raise Failure("no time is left")
        return float(min(self.args.timeout, left))

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Failure, OSError, ValueError) as error:
            self.failures.append(name)
            self.say(f"{name} FAILED: {error}")

    def record(self, row: str, column: str, value: float) -> None:
        self.say(f"{row}, {column}: {value:,.0f} characters/s")
        cells = self.speeds.setdefault(row, {})
        cells[column] = max(value, cells.get(column, 0))

    def suite(self, device: str) -> None:
        log = self.args.out / f"suite-{device.replace(':', '-')}.log"
        with self.attempt(f"the suite on {device}"), log.open("w") as file:
            # The devices run at once, so each gets a kernel cache of its own.
            cache = str(self.work / f"cache-{device}")
            environment = os.environ | {"HANSPAN_DEVICE": device, "XDG_CACHE_HOME": cache}
            command = ["timeout", "-sKILL", str(self.allowed()), self.args.programs / "portability"]
            ended = subprocess.run(
                [*command, "--nocapture"], env=environment, stdout=file, stderr=file, check=False
            )
            text = log.read_text(errors="replace").strip()
            if ended.returncode:
                raise Failure(f"exit status {ended.returncode}; see {log}\n{text[-1200:]}")
            self.verdicts.append(f"The suite on {device}: {text.splitlines()[-1]}")
            self.say(self.verdicts[-1])

    def start_peer(self, job: str, mode: str) -> Process:
        args = self.args
        options = [job, "pytorch", "bf16", "--model", self.bert, "--device", args.peer_device]
        options += ["--wait", *["--compile"] * (mode == "compiled")]
        if job == "train":
            options += ["--batch-size", *self.files, "--train"]
            options += [train for train, _ in self.files.values()]
        else:
            options += ["--viterbi", "--batch-tokens", *args.batch_tokens]
            options += ["--single", workload.write(self.work / f"single-{mode}", self.single)]
            options += ["--bulk", workload.write(self.work / f"bulk-{mode}", self.bulk)]
        return processes.peer(options, min(2 * args.timeout, args.total))

    def time_peer(self, mode: str, process: Process) -> None:
        process.allow(self.allowed())
        process.send("\n")
        for result in process.results():
            row = f"PyTorch {mode}"
            if result["case"] == "steady":
                self.record(row, f"train, batch {result['batch_size']}", speed(result))
            elif result["case"] != "overall":
                row += "" if result["viterbi"] else ", no Viterbi"
                self.record(row, result["case"], speed(result))

    def train(self, device: str, size: int, files: tuple[Path, Path]) -> float:
        options = ["--device", device, "--out", self.work / "model"]
        options += ["--set", f"training.batch_size={size}"]
        outcome = processes.train(self.hanspan, self.bert, files, options, self.allowed())
        self.say(f"hanspan {device}, batch {size}: loss {outcome['history'][0]['loss']:.2f}")
        return float(outcome["steady_characters_per_second"] or 0)

    def predict(self, device: str) -> None:
        model = self.work / "model"
        if not (model / "config.toml").exists():
            self.train("cpu", 1, workload.training_files(MECHANICS / "dev.jsonl", self.bert, 2, 1))
        options = ["--model", model, "--device", device]
        tagging = processes.start_tagging(self.hanspan, options, self.allowed())
        for measure, texts in [
            (processes.one_by_one, self.single),
            (processes.all_at_once, self.bulk),
        ]:
            measure(tagging, texts)  # Compiles the kernels.
            result = measure(tagging, texts)
            self.record(f"hanspan {device}", result["case"], speed(result))
        tagging.finish()

    def run(self) -> None:
        args = self.args
        jobs = [job for job in ("train", "predict") if job in args.sections]
        peers = {(job, mode): self.start_peer(job, mode) for job in jobs for mode in args.pytorch}
        # Nothing is timed while the suite runs and the peers compile.
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.suite, args.devices if "suite" in args.sections else []))
        ready = {}
        for (job, mode), process in peers.items():
            with self.attempt(f"starting PyTorch {mode} to {job}"):
                process.answer()
                process.allow(args.total)
                ready[job, mode] = process
                self.say(f"PyTorch {mode} is ready to {job}")

        # The first device goes before the peers and the others after, in case time runs out.
        for device in args.devices[:1]:
            self.time_hanspan(device)
        for (job, mode), process in ready.items():
            with self.attempt(f"PyTorch {mode}, {job}"):
                self.time_peer(mode, process)
            if process.child.returncode is None:
                process.kill()
        for device in args.devices[1:]:
            self.time_hanspan(device)

    def time_hanspan(self, device: str) -> None:
        for size, files in self.files.items() if "train" in self.args.sections else ():
            with self.attempt(f"hanspan {device}, train, batch {size}"):
                value = self.train(device, size, files)
                self.record(f"hanspan {device}", f"train, batch {size}", value)
        if "predict" in self.args.sections:
            with self.attempt(f"hanspan {device}, predict"):
                self.predict(device)

    def table(self) -> str:
        columns = [*(f"train, batch {size}" for size in self.files), "single", "bulk"]
        peers = [self.speeds.get(f"PyTorch {mode}", {}) for mode in MODES]

        def cell(cells: dict[str, float], column: str) -> str:
            best = max(peer.get(column, 0) for peer in peers)
            if column not in cells:
                return ""
            return f"{cells[column]:,.0f}" + (f" ({cells[column] / best:.2f}x)" if best else "")

        rows = [[row, *(cell(cells, c) for c in columns)] for row, cells in self.speeds.items()]
        length = workload.characters(self.single) / len(self.single)
        title = (
            f"Characters a second, and against PyTorch's best (texts of {length:.0f} on average)"
        )
        notes = self.verdicts + [f"FAILED: {name}" for name in self.failures]
        header = ["", *columns[:-2], "predict, one text", "predict, bulk"]
        table = processes.markdown(title, header, sorted(rows)) if rows else ""
        return table + "".join(f"\n- {note}" for note in notes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("programs", type=Path, help="the folder of the unpacked programs")
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="what to run")
    add("--devices", nargs="*", default=["cuda", "vulkan"], help="hanspan's devices")
    add("--pytorch", nargs="*", choices=MODES, default=MODES, help="PyTorch's modes")
    add("--peer-device", default="cuda", help="PyTorch's device")
    add("--batch-sizes", nargs="+", type=int, default=[4, 32], help="texts in a training step")
    add("--steps", type=int, default=60, help="training steps; the first fifth is not counted")
    add("--single", type=int, default=8000, help="characters to tag a text at a time")
    add("--bulk", type=int, default=300_000, help="characters to tag in bulk")
    add("--batch-tokens", nargs="+", type=int, default=[16384, 65536], help="for PyTorch to try")
    add("--timeout", type=float, default=60, help="seconds for a step; twice that to compile")
    add("--total", type=float, default=540, help="seconds for everything")
    add("--out", type=Path, default=Path("runs/gpu"), help="where the logs and the table go")
    add("--tiny", action="store_true", help="rehearse with a tiny BERT")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        comparison = Comparison(args, Path(work))
        try:
            comparison.run()
        finally:
            (args.out / "table.md").write_text(comparison.table() + "\n")
            print(comparison.table())
    raise SystemExit(bool(comparison.failures))


if __name__ == "__main__":
    main()
