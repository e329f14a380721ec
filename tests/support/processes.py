"""Jobs in forked processes, which may race or be killed."""

import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

_FILE_EVENTS = ("open", "os.chmod", "os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir")


def exit_codes(*jobs):
    processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def was_killed(job, step):
    """Run `job` in another process, which is killed just before its `step`th call on the file system."""

    def watched():
        tempfile.tempdir = private  # each wait for a lock that another test holds would count as a step
        calls = itertools.count()

        def hook(event, _):
            if event in _FILE_EVENTS and next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        job()

    with tempfile.TemporaryDirectory() as private:
        (code,) = exit_codes(watched)
    assert code in (0, -signal.SIGKILL)
    return code != 0


def exit_codes_within(job, most_bytes, most_seconds):
    """As `exit_codes`, with a cap on the memory that `job` adds, and on its processor time."""

    def capped():
        import resource

        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (in_use + most_bytes,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (most_seconds,) * 2)
        job()

    return exit_codes(capped)
