"""Helpers for the tests."""

import pytest

pytest.register_assert_rewrite("support.readers", "support.spans")
