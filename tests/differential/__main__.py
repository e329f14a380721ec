"""Compares pirx with ONNX Runtime, or with Paddle, on seeded cases: `python -m tests.differential onnx 20000`."""

import argparse
import importlib
import sys
import tempfile
import warnings
from pathlib import Path

from tests.differential.verdicts import summary

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("peer", choices=["onnx", "paddle"])
parser.add_argument("count", type=int)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--backend", default="numpy")
parser.add_argument("--families", nargs="+", default=(), help="run only those of the seeds that draw these")
parser.add_argument("--show", action="store_true", help="print each case")
args = parser.parse_args()
warnings.simplefilter("ignore")
peer = importlib.import_module(f"tests.differential.{args.peer}_peer")
seeds = [
    s for s in range(args.first, args.first + args.count) if peer.family_of(s) in args.families or not args.families
]
with tempfile.TemporaryDirectory() as folder:
    verdicts = [(peer.family_of(s), s, peer.judge(s, Path(folder), args.backend, args.show)) for s in seeds]
print(summary(verdicts))
sys.exit(any(verdict.kind == "DIFFERS" for *_, verdict in verdicts))
