import pytest

from tests.support.aliasing import aliasing_program
from tests.support.native import assert_agrees
from tests.support.sampling import sample


@pytest.mark.parametrize("seed", sample(list(range(400)), 25))
def test_writes_in_place_never_show_through_a_view(seed):
    program, arguments = aliasing_program(seed)
    assert_agrees(program, *arguments)
