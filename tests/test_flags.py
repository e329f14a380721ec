import threading

import pytest

import pirx
from pirx import flags

PIR = ["enable_pir_api", "enable_pir_in_executor"]


@pytest.fixture(autouse=True)
def untouched_flags(monkeypatch):
    monkeypatch.setattr(flags, "_assigned", {})
    for name in flags.MEANINGS:
        monkeypatch.delenv(flags.PREFIX + name, raising=False)


def api():
    return flags.get_flags()["enable_pir_api"]


def test_all_default_to_true():
    assert flags.get_flags() == dict.fromkeys([*PIR, "enable_winograd"], True)


@pytest.mark.parametrize(
    ("text", "value"),
    [*((text, True) for text in ("1", "True", "on", "")), *((text, False) for text in ("0", "false", "OFF", "False "))],
)
def test_spellings_in_the_environment(monkeypatch, text, value):
    monkeypatch.setenv("FLAGS_enable_pir_api", text)
    assert api() is value


def test_the_prefix_is_optional():
    flags.set_flags({"FLAGS_enable_pir_api": 0})
    assert flags.get_flags("FLAGS_enable_pir_api") == {"FLAGS_enable_pir_api": False}
    assert flags.get_flags()["FLAGS_enable_pir_api"] is False


def test_mistakes_list_what_is_valid_and_change_nothing(monkeypatch):
    with pytest.raises(ValueError, match=r"'enable_pir'.*FLAGS_enable_pir_api, FLAGS_enable_pir_in_executor"):
        flags.set_flags({"enable_pir_api": False, "enable_pir": True})
    with pytest.raises(pirx.PirxError, match="cannot be 2; use 1, true"), flags.guard(enable_pir_api=2):
        pass
    assert api() is True
    monkeypatch.setenv("FLAGS_enable_pir_api", "maybe")
    with pytest.raises(pirx.PirxError, match="environment variable FLAGS_enable_pir_api cannot be 'maybe'"):
        api()


def test_each_source_overrides_the_one_before(monkeypatch):
    monkeypatch.setenv("FLAGS_enable_pir_api", "0")
    assert flags.setting("enable_pir_api") == (False, "environment")
    flags.set_flags({"enable_pir_api": "on"})
    with flags.guard(enable_pir_api=False):
        with flags.guard(enable_pir_in_executor=False):
            assert set(flags.get_flags(PIR).values()) == {False}
        assert flags.get_flags(PIR) == {"enable_pir_api": False, "enable_pir_in_executor": True}
    assert flags.setting("enable_pir_api") == (True, "set_flags")


def test_a_guard_restores_after_an_error_and_after_set_flags():
    with pytest.raises(KeyError), flags.guard(enable_pir_api=True):
        flags.set_flags({"enable_pir_api": False, "enable_pir_in_executor": False})
        assert api() is False
        raise KeyError
    assert flags.get_flags(PIR) == {"enable_pir_api": True, "enable_pir_in_executor": False}


def test_guards_in_two_threads_do_not_meet():
    barrier, seen = threading.Barrier(2), {}

    def work(value):
        with flags.guard(enable_pir_api=value):
            barrier.wait()
            seen[value] = api()
            barrier.wait()

    thread = threading.Thread(target=work, args=(False,))
    thread.start()
    work(True)
    thread.join()
    assert seen == {True: True, False: False}
