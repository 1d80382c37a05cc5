"""Work in another thread ends with the block that started it."""

from concurrent.futures import CancelledError

import pytest

from qaeval.engine.utils.storage import cache_lock
from qaeval.engine.utils.threads import meanwhile


def test_ctrl_c_ends_work_that_waits_for_a_lock(tmp_path):
    def wait():
        with cache_lock(tmp_path / "entry"):
            pass

    with cache_lock(tmp_path / "entry"), pytest.raises(KeyboardInterrupt), meanwhile(wait) as work:
        raise KeyboardInterrupt
    assert isinstance(work.exception(), CancelledError)


def test_an_error_of_the_work_is_raised_at_the_end_of_the_block():
    with pytest.raises(ZeroDivisionError), meanwhile(lambda: 1 / 0):
        pass
