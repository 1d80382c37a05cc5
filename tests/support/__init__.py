"""Helpers for the tests."""

import pytest

pytest.register_assert_rewrite("support.on_gpu", "support.readers", "support.spans")
