"""Prints the benchmarks as a Markdown table: all of them, or those that are named.

docs/performance.md describes the method. Leave the machine otherwise idle.
"""

import argparse
import importlib.metadata
import os
import platform
import re
from pathlib import Path

import composition
import jax
import networks
from harness import Row

BENCHMARKS = {**networks.BENCHMARKS, **composition.BENCHMARKS}


def hardware() -> str:
    name, info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    if found := re.search(r"model name\s*: (.*)", text):
        name = found[1] + (" with AVX-512" if "avx512f" in text else "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    packages = {"JAX": "jax", "PyTorch": "torch", "Numba": "numba", "scikit-learn": "scikit-learn"}
    versions = ", ".join(f"{k} {importlib.metadata.version(v)}" for k, v in packages.items())
    return (
        f"{cores} cores of {name}, {platform.system()}, float32, JAX on {jax.default_backend()}. "
        f"Python {platform.python_version()}, {versions}."
    )


def line(row: Row) -> str:
    ratio = f"{row.ratio:.0f}" if row.ratio >= 100 else f"{row.ratio:.2f}"
    return f"| {row.work} | {row.ours} | {row.against} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"unknown benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    print(hardware(), end="\n\n")
    print("| Work | paralearn | Against | Ratio |")
    print("| --- | ---: | --- | ---: |", flush=True)
    for name in names:
        for row in BENCHMARKS[name]():
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
