"""Times indwell's decoding beside its peers', on random weights at the TinyStories models' shapes.

    python bench/llm.py --device cuda --command build/indwell --llama-bench PATH
    python bench/llm.py --device cpu --threads 2 --llama-bench PATH --llama2c PATH --llama2c-int8 PATH

Each figure is tokens a second from an empty prompt, the best of some rounds in which all take turns.
A ratio is indwell's greedy rate over a peer's.

indwell        a whole call of LanguageModel.generate, greedy, with the text on the host
sampled        the same at temperature 1 and top-p 0.9; random weights give the costly, flat distributions
command        the rate that `indwell generate` prints, greedy
torch.compile  under a CUDA graph, in f32 and bf16; needs PyTorch and a GPU
llama.cpp      the better of flash attention on and off, with no sampling; int8 is Q8_0; needs `gguf`
llama2.c       the rate that it prints, greedy; on the CPU, in f32 and int8
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from llm_models import CONTEXT, SHAPES, RandomModel

import indwell

Rate = Callable[[], float]

GGUF_TYPES = {"f32": "F32", "f16": "F16", "bf16": "BF16", "int8": "Q8_0"}
TORCH_TYPES = {"f32": "float32", "bf16": "bfloat16"}
PEERS = ["torch.compile", "llama.cpp", "llama2.c"]


def run(command: Iterable[object], **environment: str) -> subprocess.CompletedProcess[str]:
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr[-2000:]}")
    return result


class TorchPeer:
    """Starts to compile at once, in a process of its own."""

    def __init__(self, shape: str, weights: str, tokens: int, stack: ExitStack) -> None:
        script = Path(__file__).with_name("llm_torch.py")
        command = [sys.executable, str(script), shape, TORCH_TYPES[weights], str(tokens)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        stack.enter_context(self.process)

    def answer(self) -> float:
        line = self.process.stdout.readline()
        if not line:
            sys.exit("The torch.compile peer failed; leave it out with --peers.")
        return float(line)

    def rate(self) -> float:
        print(file=self.process.stdin, flush=True)
        return self.answer()


class Race:
    def __init__(self, args: argparse.Namespace, stack: ExitStack) -> None:
        self.args, self.on_gpu = args, args.device == "cuda"
        usable = {
            "torch.compile": self.on_gpu and find_spec("torch"),
            "llama.cpp": args.llama_bench,
            "llama2.c": not self.on_gpu and (args.llama2c or args.llama2c_int8),
        }
        self.peers = [name for name in args.peers if usable[name]]
        self.compiled = {
            (shape, weights): TorchPeer(shape, weights, args.tokens, stack)
            for shape in args.shapes
            for weights in args.weights
            if weights in TORCH_TYPES and "torch.compile" in self.peers
        }
        for peer in self.compiled.values():
            peer.answer()  # Nothing is timed while any of them compiles.

    def library_rate(self, model: indwell.LanguageModel, temperature: float) -> float:
        generate = partial(model.generate, temperature=temperature, seed=1, stop=False)
        generate("", self.args.tokens if self.on_gpu else 8)
        start = time.perf_counter()
        generate("", self.args.tokens)
        return self.args.tokens / (time.perf_counter() - start)

    def printed_rate(self, command: list[object], files: RandomModel) -> float:
        flags = ["-z", files.tokenizer, "-t", 0, "-n", self.args.tokens]
        report = run(command + flags, OMP_NUM_THREADS=str(self.args.threads)).stderr
        return float(re.findall(r"achieved tok/s: (\S+)", report)[0])

    def llama_bench_rate(self, file: Path) -> float:
        args = self.args
        # On a GPU, the first repetition also captures a graph.
        place = ["-ngl", 99, "-r", 2] if self.on_gpu else ["-ngl", 0, "-dev", "none", "-r", 1]
        flags = ["-p", 0, "-n", args.tokens, "-fa", "0,1", "-t", args.threads, "-o", "json", *place]
        tests = json.loads(run([args.llama_bench, "-m", file, *flags]).stdout)
        if self.on_gpu and not tests[0]["gpu_info"]:
            sys.exit(f"{args.llama_bench} found no GPU; give one that is built for CUDA.")
        return max(rate for test in tests for rate in test["samples_ts"])

    def contestants(self, shape: str, weights: str, files: RandomModel) -> dict[str, Rate]:
        args = self.args
        checkpoint = files.int8 if weights == "int8" else files.legacy
        options = {"weights": weights, "device": args.device, "threads": args.threads}
        model = indwell.LanguageModel(checkpoint, files.tokenizer, **options)
        rates = {
            "indwell": partial(self.library_rate, model, 0),
            "sampled": partial(self.library_rate, model, 1),
        }
        if args.command:
            flags = [f"--{name}={value}" for name, value in options.items()]
            command = [args.command, "generate", checkpoint, *flags]
            rates["command"] = partial(self.printed_rate, command, files)
        if (shape, weights) in self.compiled:
            rates["torch.compile"] = self.compiled[shape, weights].rate
        if "llama.cpp" in self.peers and not (self.on_gpu and weights == "bf16"):
            rates["llama.cpp"] = partial(self.llama_bench_rate, files.gguf(GGUF_TYPES[weights]))
        llama2c = {"f32": args.llama2c, "int8": args.llama2c_int8}.get(weights)
        if "llama2.c" in self.peers and llama2c:
            rates["llama2.c"] = partial(self.printed_rate, [llama2c, checkpoint], files)
        return rates

    def print_table(self) -> None:
        names = ["indwell", "sampled", *(["command"] if self.args.command else []), *self.peers]
        headings = ["shape", "weights", *names, *(f"ratio to {peer}" for peer in self.peers)]
        print_row(headings)
        print("|---" * len(headings) + "|")
        for shape in self.args.shapes:
            with tempfile.TemporaryDirectory() as folder:
                files = RandomModel(SHAPES[shape], Path(folder))
                for weights in self.args.weights:
                    best = best_rates(self.contestants(shape, weights, files), self.args.rounds)
                    rates = [f"{best[name]:,.0f}" if name in best else "" for name in names]
                    ratios = [
                        f"{best['indwell'] / best[peer]:.2f}" if peer in best else "" for peer in self.peers
                    ]
                    print_row([shape, weights, *rates, *ratios])


def best_rates(contestants: dict[str, Rate], rounds: int) -> dict[str, float]:
    os.sync()  # or the new files would be written out during the first round
    results = [{name: rate() for name, rate in contestants.items()} for _ in range(rounds)]
    return {name: max(result[name] for result in results) for name in contestants}


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    def program(path: str) -> Path:
        if not Path(path).is_file():
            raise argparse.ArgumentTypeError(f"there is no file {path}")
        return Path(path).absolute()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--weights", nargs="+", choices=GGUF_TYPES, default=list(GGUF_TYPES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all at hand")
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--command", type=program, metavar="PATH", help="the indwell program")
    parser.add_argument("--llama-bench", type=program, metavar="PATH", help="llama.cpp's benchmark")
    parser.add_argument("--llama2c", type=program, metavar="PATH", help="llama2.c's run")
    parser.add_argument("--llama2c-int8", type=program, metavar="PATH", help="llama2.c's runq")
    args = parser.parse_args()
    if not 2 <= args.tokens <= CONTEXT or args.rounds < 1:
        parser.error(f"give from 2 to {CONTEXT} tokens, and at least one round")
    if args.llama_bench and not find_spec("gguf"):
        parser.error("--llama-bench needs the gguf package; pip install gguf")
    place = "the GPU" if args.device == "cuda" else f"the CPU, {args.threads} threads"
    print(f"Tokens a second over {args.tokens} tokens, with random weights, on {place}\n", flush=True)
    with ExitStack() as stack:
        Race(args, stack).print_table()


if __name__ == "__main__":
    main()
