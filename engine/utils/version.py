"""The release. It is known also where qaeval runs from a checkout, without being installed."""

__version__ = "0.3.0"
