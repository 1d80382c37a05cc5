"""One tiny model of each family that this transformers has. A family that joins `tiny.MODELS` joins these."""

import transformers

from qaeval.engine.families import get_family
from support import tiny

_BY_FAMILY = {family: name for name, (family, *_) in tiny.MODELS.items() if family in transformers.CONFIG_MAPPING}
if "ministral3" not in _BY_FAMILY:
    _BY_FAMILY.pop("mistral3", None)  # whose language model it is

EVERY_FAMILY = [*_BY_FAMILY.values(), "t5-span", "bart-span"]  # those two are there as generative readers too
CHAT_MODELS = [name for family, name in _BY_FAMILY.items() if get_family(family).builds("d_gen")]
