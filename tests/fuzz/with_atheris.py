"""Fuzzes one of `TARGETS`, given its name, a folder and libFuzzer's options. It saves each finding and goes on."""

import random
import resource
import signal
import sys
import traceback
import zlib
from pathlib import Path

import atheris

MAX_SECONDS = 10  # of processor time for one input, with instrumentation
MAX_ADDRESS_SPACE = 2**31


class Hang(BaseException):
    """No handler of pirx's takes this."""


def interrupt(*_):
    raise Hang


def main(name, folder, *options):
    with atheris.instrument_imports(include=["pirx"]):
        import pirx.api.formats
        import pirx.interop.onnx.reader
        import pirx.interop.onnx.rules
        import pirx.interop.paddle.rules
        import pirx.serialize.schema
    from tests.fuzz.targets import MAX_INPUT_BYTES, TARGETS

    folder = Path(folder)
    target = TARGETS[name](folder)
    for number, seed in enumerate(target.seeds):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)

    def record(data, error):
        frames = traceback.extract_tb(error.__traceback__)
        place = "" if isinstance(error, Hang | RecursionError) else f"{frames[-1].filename}:{frames[-1].lineno}"
        path = folder / "findings" / f"{type(error).__name__}-{zlib.crc32(place.encode()):08x}"
        if not path.exists() or len(data) < path.stat().st_size:
            path.write_bytes(data)
            path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="replace")

    def check(data):
        try:
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            target.check(data)
        except pirx.PirxError:
            pass
        except (Exception, Hang) as error:
            record(data, error)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def mutate(data, most, seed):
        return target.mutate(data, random.Random(seed), lambda part, _: atheris.Mutate(part, len(part) + 64))[:most]

    signal.signal(signal.SIGPROF, interrupt)
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE, MAX_ADDRESS_SPACE))
    atheris.Setup([name, f"-max_len={MAX_INPUT_BYTES}", *options], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
