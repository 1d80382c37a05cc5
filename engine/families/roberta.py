"""RoBERTa and XLM-RoBERTa: BERT's layers, with positions that start after the padding token's number."""

from .architecture import Config
from .bert import Bert


class Roberta(Bert):
    default_pad_token = 1
    ignored_segments_once = True

    @property
    def preset_family(self) -> str:
        return "roberta"

    def first_position(self, config: Config) -> int:
        return self.pad_token(config) + 1
