"""The options of endpoints, and which endpoint each of them is for."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from ..engine.answering.endpoint import Endpoint, parse_body, parse_price
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import Options, option

_GROUP = "Endpoints"
_DEFAULTS = {entry.name: entry.default for entry in fields(Endpoint)}


@dataclass(frozen=True)
class EndpointOptions(Options):
    """Of readers. A judge has its own."""

    concurrency: int | None = option(None, "Requests in flight at once. Default: 8.", "N", group=_GROUP)
    price: tuple[float, float] | None = option(
        None, "Of a million input tokens, and of a million output tokens.", "IN,OUT", parse=parse_price, group=_GROUP
    )
    api_key_env: str | None = option(None, "The environment variable that holds the key.", "NAME", group=_GROUP)
    timeout: float | None = option(None, "For one attempt of a request. Default: 300.", "SECONDS", group=_GROUP)
    extra_body: dict[str, Any] | None = option(
        None, "Further fields of each request, as a JSON object.", "JSON", parse=parse_body, group=_GROUP
    )

    def applied_to(self, endpoint: Endpoint) -> Endpoint:
        return configured(endpoint, {name: getattr(self, name) for name in ENDPOINT_OPTIONS})

    def require_clear(self, endpoints: Sequence[Endpoint]) -> None:
        """Refuses an option that is for no endpoint, or that could be meant for either of two."""
        for entry in EndpointOptions.declared():
            if getattr(self, entry.name) is not None and not endpoints:
                own = f"judge-{entry.flag}" if entry.name in ("api_key_env", "concurrency") else None
                raise InputError(
                    f"{flag(entry.flag)} is for a reader that is an endpoint, and there is none. Leave it out"
                    + (f", or for a judge give {flag(own)}." if own else ".")
                )
        apart = "Give each its own in a plan or with qaeval.Endpoint, or run them apart."
        if self.api_key_env and len(hosts := sorted({endpoint.origin for endpoint in endpoints})) > 1:
            raise InputError(f"{flag('api-key-env')} would send one key to {' and '.join(hosts)}. {apart}")
        if self.price and len(models := sorted(set(map(str, endpoints)))) > 1:
            raise InputError(f"{flag('price')} is one price, and there are {' and '.join(models)}. {apart}")


ENDPOINT_OPTIONS = tuple(entry.name for entry in EndpointOptions.declared())


def configured(endpoint: Endpoint, options: Mapping[str, Any], prefix: str = "") -> Endpoint:
    """`options` are named as those of `EndpointOptions`. The flags that gave them start with `prefix`."""
    values = {}
    for name, value in ((name, value) for name, value in options.items() if value is not None):
        own, given_as = "api_key" if name == "api_key_env" else name, flag(prefix + name.replace("_", "-"))
        if name == "api_key_env" and not (value := os.environ.get(value, "").strip()):
            # What was given is not quoted: it may be the key itself.
            raise InputError(f"{given_as} names an environment variable that is not set. Set it, and give its name.")
        if getattr(endpoint, own) not in (_DEFAULTS[own], value):
            raise InputError(f"{endpoint} has its own {own}, so {given_as} cannot apply. Give one of them.")
        values[own] = value
    return replace(endpoint, **values)
