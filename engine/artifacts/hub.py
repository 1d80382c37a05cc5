"""Fetches files of a model on the Hub into the Hub's cache. `ID@REVISION` names a branch, a tag or a commit."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ..utils.errors import InputError, chain_of, first_line
from ..utils.progress import shows_progress

_LOG_IN = "log in with hf auth login, or set HF_TOKEN"


def split_revision(source: str) -> tuple[str, str | None]:
    """A URL after the @ is an endpoint, and no revision."""
    name, _, revision = source.partition("@")
    return (name, revision) if name and revision and "://" not in revision else (source, None)


def short_revision(revision: str) -> str:
    return revision[:7] if re.fullmatch("[0-9a-f]{40}", revision) else revision


class Snapshot:
    """One commit of a model. The cache's branch or tag stays on its earlier commit until `complete` is called."""

    def __init__(self, name: str, revision: str | None, configs: Sequence[str]) -> None:
        """Fetches the first of `configs` that the model has."""
        from huggingface_hub import errors, hf_hub_download

        self._name, self._revision = name, revision
        with self._fetching():
            wanted = _newest_commit(name, revision, configs) or revision
            for self.config in configs:
                try:
                    self.commit = Path(hf_hub_download(name, self.config, revision=wanted)).parent.name
                    break
                except errors.EntryNotFoundError:
                    if self.config == configs[-1]:
                        raise

    def fetch(self, needed: Sequence[str], others: Sequence[str]) -> Path:
        """The folder with the files that match these patterns."""
        from huggingface_hub import errors, snapshot_download

        fetch = partial(snapshot_download, self._name, revision=self.commit, ignore_patterns=["*/*"])
        with self._fetching():
            try:
                return Path(fetch(allow_patterns=[*needed, *others]))
            except errors.LocalEntryNotFoundError:
                # Offline. transformers leaves out of the cache what it does not read, such as a second vocabulary.
                return Path(fetch(allow_patterns=list(needed), local_files_only=True))

    def complete(self, has_weights: bool) -> None:
        """Make this the commit that offline runs find. Without its weights, it never takes the place of another."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self._name, self.config, revision=self._revision)
        if not isinstance(cached, str) or (has_weights and Path(cached).parent.name != self.commit):
            with self._fetching():
                hf_hub_download(self._name, self.config, revision=self._revision)

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        from huggingface_hub import utils

        quieted = not shows_progress() and not utils.are_progress_bars_disabled()
        if quieted:
            with warnings.catch_warnings(action="ignore"):  # that a variable overrules this
                utils.disable_progress_bars()
        try:
            yield
        except Exception as error:  # the Hub client raises its HTTP library's errors, which change between versions
            raise InputError(self._explained(error)) from error
        finally:
            if quieted:
                utils.enable_progress_bars()

    def _explained(self, error: Exception) -> str:
        from huggingface_hub import errors

        name = self._name
        for cause in chain_of(error):
            match cause:
                case errors.GatedRepoError():
                    return f"{name} is a gated model. Ask for access at https://huggingface.co/{name}. Then {_LOG_IN}."
                case errors.RepositoryNotFoundError():
                    return (
                        f"{name} is not a folder here, nor a public model on the Hub. Check the name. For a private "
                        f"model, {_LOG_IN}."
                    )
                case errors.RevisionNotFoundError():
                    return f"{name} has no revision '{self._revision}'. Give one of its branches, tags or commits."
                case OSError(errno=int(), strerror=str(reason)) if "space" in reason or "quota" in reason:
                    return f"Cannot download {name}: {reason}. Make room, or set HF_HOME to a folder on another disk."
        return (
            f"{name}{f'@{self._revision}' if self._revision else ''} is not a folder here, and cannot be had from the "
            f"Hub or its cache ({first_line(error)}). Check the name and the network."
        )


def _newest_commit(name: str, revision: str | None, files: Sequence[str]) -> str | None:
    """None where the Hub does not tell. The download then takes the cache's commit, or says what is wrong."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    with suppress(Exception):
        for file in files:
            with suppress(errors.EntryNotFoundError):
                return get_hf_file_metadata(hf_hub_url(name, file, revision=revision)).commit_hash
    return None
