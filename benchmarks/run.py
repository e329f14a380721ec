"""Print pirx's speed beside its peers': `python -m benchmarks.run [PART ...]`. Run it on an idle machine."""

import argparse
import compileall
import importlib.metadata
import platform
import subprocess
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

import pirx
from benchmarks import calls, chart, files, functions, loops, models, npbench, scaling, shipping, stateful, training
from benchmarks.timing import duration, table
from pirx.native.build.toolchain import usable_cores
from pirx.runtime.native import host_compiler

PARTS = ("models", "decoding", "quantized", "web", "loops", "calls", "state", "training", "files", "scaling")
PARTS += ("functions", "npbench", "npbench-threads")


def setting():
    compiler = host_compiler()[0]
    version = subprocess.run([*compiler.command, "--version"], capture_output=True, text=True).stdout.partition("\n")[0]
    peers = (f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "onnxruntime", "numba", "paddlepaddle"))
    machine = f"{platform.machine()} with {compiler.target.name}, {usable_cores()} cores"
    return f"{machine}; {version}; Python {platform.python_version()}, {', '.join(peers)}"


def cells(row):
    goal = "" if row.goal is None else f"{row.goal:g}" + " (missed)" * (row.ratio < row.goal)
    return [row.work, row.peer, duration(row.ours), duration(row.theirs), f"**{row.ratio:.2f}**", goal, row.note]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--paddle-models", type=Path, help="a folder with ppocrv5_mobile_{det,rec}/model.json")
    parser.add_argument("--npbench", type=Path, help="a checkout of NPBench; without it, those parts are left out")
    parser.add_argument("--kernels", nargs="+", default=(), metavar="NAME", help="only these of NPBench's kernels")
    parser.add_argument("--chart", type=Path, help="where to write the chart, as SVG")
    arguments = parser.parse_args()
    parts, rows, others = arguments.parts or PARTS, [], []
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if not arguments.npbench and any(part.startswith("npbench") for part in arguments.parts):
        parser.error("give a checkout of github.com/spcl/npbench as --npbench")
    # pip gave the peers their bytecode. An editable install has none where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(Path(pirx.__file__).parent, quiet=1)
    print(setting(), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        folder = Path(name)
        if "models" in parts:
            rows, costs = models.measure(folder, arguments.paddle_models)
            others.append(costs)
        if "decoding" in parts:
            rows.append(loops.decoding())
        if "quantized" in parts:
            rows += shipping.quantized(folder)
        if "web" in parts:
            rows += shipping.web(folder)
        if "loops" in parts:
            rows += [*loops.scalar_loops(), *loops.array_loops()]
        if "calls" in parts:
            rows += calls.measure()
        if "state" in parts:
            rows += stateful.measure()
        if "training" in parts:
            rows += training.measure()
        if "files" in parts:
            rows += [*files.programs(folder), *files.start_up(folder)]
        tabled = {"functions": lambda: functions.measure(folder)}
        if arguments.npbench:
            tabled["npbench"] = lambda: npbench.one_thread(arguments.npbench, folder, arguments.kernels)
            tabled["npbench-threads"] = lambda: npbench.two_threads(arguments.npbench, arguments.kernels)
        for summary, details in (measure() for part, measure in tabled.items() if part in parts):
            rows += summary
            others.append(details)
        if "scaling" in parts:
            others.append(scaling.measure(folder))
    header = ["Work", "Peer", "pirx", "Peer's time", "Ratio", "Goal", "Note"]
    print(*[table(header, map(cells, rows))] * bool(rows), *others, sep="\n\n")
    if arguments.chart:
        arguments.chart.write_text(chart.svg(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
