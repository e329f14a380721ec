import pytest

from pirx.native.target import host_target, supported_targets

OTHER_ISAS = [pytest.param(each.name, marks=pytest.mark.slow) for each in supported_targets() if each != host_target()]


@pytest.fixture(params=[host_target().name, *OTHER_ISAS])
def isa(request, monkeypatch):
    monkeypatch.setenv("PIRX_ISA", request.param)
