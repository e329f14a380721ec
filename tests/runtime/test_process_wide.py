"""Threads and forks leave the interpreter's settings as they found them."""

import gc
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from pirx.process_wide import gc_paused, gc_seldom, warnings_ignored
from tests.support.processes import exit_codes


def settings():
    return gc.isenabled(), gc.get_threshold(), list(warnings.filters)


@pytest.mark.parametrize("change", [gc_paused, gc_seldom])
def test_changes_may_end_in_the_order_that_they_began(change):
    before = settings()
    (first := change()).__enter__()
    (second := change()).__enter__()
    assert settings() != before
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert settings() == before


def test_a_pause_may_end_just_as_another_begins(monkeypatch):
    (first := gc_paused()).__enter__()

    def answer_late(is_enabled=gc.isenabled):
        answer = is_enabled()
        first.__exit__(None, None, None)
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", answer_late)
        with gc_paused():
            pass
    assert gc.isenabled()


def test_two_threads_leave_no_filter_behind():
    before, entered, left = settings(), threading.Event(), threading.Event()

    def leave_last():
        with warnings_ignored():
            entered.set()
            left.wait(10)

    with warnings_ignored():
        (other := threading.Thread(target=leave_last)).start()
        entered.wait(0.2)
    left.set()
    other.join()
    assert settings() == before


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("change", [gc_paused, gc_seldom])
def test_a_fork_does_not_inherit_the_change_of_another_thread(change):
    before, held = settings(), change()

    def check():
        assert settings() == before

    with ThreadPoolExecutor(1) as other:
        other.submit(held.__enter__).result()
        codes = exit_codes(check)
        other.submit(held.__exit__, None, None, None).result()
    assert codes == [0]
