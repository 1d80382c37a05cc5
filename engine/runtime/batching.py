"""Groups a shard's windows by length, within a backend's limits."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..backends.protocol import Limits

Group = list[int]  # indices of the windows of one batch, longest first


def group_windows(indices: Sequence[int], lengths: Sequence[int], limits: Limits, most: int) -> Iterator[Group]:
    """Batches of at most `most` rows. The longest come first, so that the streams end close together."""
    group: Group = []
    widths: set[int] = set()
    width = rows = tokens = 0
    for index in sorted(indices, key=lengths.__getitem__, reverse=True):
        length = lengths[index]
        if group:
            fits = len(widths | {limits.width(length)}) <= limits.widths or (
                limits.max_padding is not None
                and tokens + length >= (1 - limits.max_padding) * width * (len(group) + 1)
            )
            if len(group) == rows or not fits:
                yield group
                group = []
        if not group:
            width, widths, tokens = limits.width(length), set(), 0
            rows = min(most, limits.rows(width))
        group.append(index)
        widths.add(limits.width(length))
        tokens += length
    if group:
        yield group


def plan_jobs(
    questions: Sequence[range], lengths: Sequence[int], limits: Limits, batch_size: int | None
) -> list[list[Group]]:
    """A job is what one stream does, and what is timed, in one go. `questions` holds each one's window indices.

    With a `batch_size`, a job is all the windows of that many questions, in as many batches as the limits need.
    Without one, each batch is as large as the limits allow while every stream still gets work, and a job is one batch,
    or a queue of them where the backend takes that.
    """
    if limits.shares_prefixes:  # the questions keep their order, in which those on one context stand together
        size = batch_size or max(len(lengths), 1)
        return [[list(range(len(lengths))[at : at + size])] for at in range(0, len(lengths), size)]
    if batch_size is None:
        # Where mixing widths costs nothing, the windows are split round-robin, so that the streams get equal work.
        most, shares = -(-len(lengths) // limits.streams), limits.streams if limits.widths > 1 else 1
        order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        groups = [
            group for share in range(shares) for group in group_windows(order[share::shares], lengths, limits, most)
        ]
        groups.sort(key=lambda group: -lengths[group[0]])
        by_bucket = groupby(groups, lambda group: bisect_left(limits.buckets, limits.width(lengths[group[0]])))
        runs = [list(run) for _, run in by_bucket]
        return [run[at : at + limits.queue] for run in runs for at in range(0, len(run), limits.queue)]
    ordered = sorted(filter(None, questions), key=lambda windows: sum(lengths[i] for i in windows), reverse=True)
    chunks = (
        [i for windows in ordered[at : at + batch_size] for i in windows] for at in range(0, len(ordered), batch_size)
    )
    return [list(group_windows(chunk, lengths, limits, len(chunk))) for chunk in chunks]
