"""A package's Java class, in the JDK."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.device import ODD_NAME, Package, recorder, sh

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    program, *names = recorder()
    folder = Package(program, tmp_path_factory.mktemp("java") / "1st model").folder
    (folder / "names.txt").write_text("\n".join([*names, ODD_NAME]), encoding="utf-8")
    snippet = re.search(r"```java\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    main = "public static void main(String[] arguments) throws Exception"
    (folder / "Readme.java").write_text(f"import java.nio.file.*;\nclass Readme {{ {main} {{ {snippet} }} }}")
    sources = [*folder.glob("java/*/*.java"), Path(__file__).with_name("Use.java"), "Readme.java"]
    sh("javac", "--release", "8", "-Xlint:all,-options", "-Werror", "-d", "classes", *sources, cwd=folder)
    return folder


def java(folder, libraries, main):
    return sh("java", "-ea", "-Xcheck:jni", f"-Djava.library.path={libraries}", "-cp", "classes", main, cwd=folder)


def test_runs_state_and_errors(package):
    assert java(package, "lib", "Use") == "done\n"
    assert java(package, "lib", "Readme") == "{x=FLOAT32[2], index=INT64[]}\n"


def test_cmake_builds_the_same_library_and_both_fit_large_pages(package):
    sh("sh", "-c", "cmake -S src -B build -DBUILD_SHARED_LIBS=ON && cmake --build build -t pirx_1st_model", cwd=package)
    assert java(package, "build", "Use") == "done\n"
    for folder in ("lib", "build"):
        headers = sh(shutil.which("readelf"), "-lW", f"{folder}/libpirx_1st_model.so", cwd=package)
        alignments = [int(size, 16) for size in re.findall(r"LOAD .* (0x\w+)", headers)]
        assert alignments and all(size % 16384 == 0 for size in alignments)
