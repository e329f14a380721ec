"""A page that names what a photograph shows, with an int8 ResNet-18 in WebAssembly.

python -m examples.browser.build site
python -m http.server --directory site
"""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

import pirx
from examples import resnet18


def build(site):
    small = pirx.quantize(resnet18.traced(), "int8")
    pirx.export(small, file_name=site / "resnet18", file_format="LITE", target="wasm32")
    shutil.copyfile(hf_hub_download("microsoft/resnet-50", "config.json"), site / "labels.json")
    shutil.copyfile(Path(__file__).with_name("index.html"), site / "index.html")


if __name__ == "__main__":
    build(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
