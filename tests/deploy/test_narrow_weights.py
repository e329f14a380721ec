"""The kernels for int8 and float16 weights in packages: on other processors, and under the sanitizers."""

import pytest

from pirx.deploy.building import find_toolchain
from tests.support.device import ARM, Package, sh
from tests.support.native import merge
from tests.support.quantized import BYTE_PRODUCTS, half_products
from tests.support.web import WebPackage

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def products():
    programs, argument_sets = zip(*(each() for each in (*BYTE_PRODUCTS, half_products)), strict=True)
    count = max(map(len, argument_sets))
    return merge(programs), [[array for sets in argument_sets for array in sets[at % len(sets)]] for at in range(count)]


def test_on_arm64_with_and_without_dot_products(products, tmp_path, monkeypatch):
    package = Package(products[0], tmp_path / "model", ARM)
    for processor in ("cortex-a53", "cortex-a76"):
        monkeypatch.setenv("QEMU_CPU", processor)
        package.assert_agrees(*products[1], threads=2)


def test_in_webassembly(products, tmp_path):
    WebPackage(products[0], tmp_path / "model").assert_agrees(*products[1])


def test_under_the_sanitizers(products, tmp_path):
    package = Package(products[0], tmp_path / "model")
    sources = [path for path in package.folder.glob("src/*.c") if path.stem != "java"]
    options = [*find_toolchain(None).flags, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    for defined in ("-DPX_NO_QUADS", "-UPX_NO_QUADS"):
        sh("cc", *options, defined, "-Iinclude", "-c", *sources, cwd=package.folder)
        sh("cc", *options, *package.folder.glob("*.o"), "-o", "bin/model", "-pthread", "-lm", cwd=package.folder)
        package.assert_agrees(*products[1], threads=2)
        sources = list(package.folder.glob("src/integer*.c"))
