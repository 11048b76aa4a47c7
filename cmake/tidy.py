"""Runs clang-tidy on a build's own sources, the CUDA ones too: tidy.py BUILD_FOLDER JOBS [FILE...]"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("examples", "python", "src", "tests")


def cuda_flags(command: str) -> list[str]:
    """Translate an nvcc command for clang, which parses the kernels in its host pass."""
    words = shlex.split(command)
    nvcc = next(Path(word) for word in words if Path(word).name == "nvcc").resolve()
    flags = ["-xcuda", "--cuda-host-only", "--cuda-gpu-arch=sm_90", f"--cuda-path={nvcc.parent.parent}"]
    flags += ["-std=c++20", "-nocudalib", "-Wno-unknown-cuda-version"]
    for previous, word in zip(["", *words], words, strict=False):
        if word.startswith(("-I", "-D", "-isystem")) or previous == "-isystem":
            flags.append(word.replace("-isystem=", "-isystem"))
    return flags


def tidy(build: str, source: Path, command: str) -> bool:
    arguments = ["--", *cuda_flags(command)] if source.suffix == ".cu" else ["-p", build]
    run = subprocess.run(["clang-tidy", "--quiet", str(source), *arguments], capture_output=True, text=True)
    if run.returncode != 0:
        print(run.stdout + run.stderr, flush=True)
    return run.returncode == 0


def main(build: str, jobs: str, *only: str) -> int:
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")  # huge pages save clang a tenth
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    roots = [Path(name).resolve() for name in only] or [ROOT / folder for folder in FOLDERS]
    sources = [source for source in commands if any(map(source.is_relative_to, roots))]
    sources.sort(key=lambda source: -source.stat().st_size)  # so that no long one runs alone at the end
    with ThreadPoolExecutor(int(jobs)) as pool:
        clean = list(pool.map(lambda source: tidy(build, source, commands[source]), sources))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} files are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
