"""Gives the runs that earlier releases stored what today's have. Their files stay as they are."""

import msgspec

from .results import Results


def upgraded(results: Results) -> Results:
    """Until release 0.3, a set's speed was that of the answers that its own run computed."""
    sets = {
        name: msgspec.structs.replace(entry, timed=entry.timed or entry.computed)
        for name, entry in results.sets.items()
    }
    return msgspec.structs.replace(results, sets=sets)
