"""The release. It is known also where qaeval runs from a checkout, without being installed."""

__version__ = "0.2.0"
FIRST_RELEASE = "0.1.0"
