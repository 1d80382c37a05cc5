"""Measurements of qaeval beside other tools. They are not installed with the package."""
