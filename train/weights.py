"""What a training changes and saves: all weights, or a LoRA adapter."""

import copy
from pathlib import Path
from typing import Any

import torch

from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.backends.pytorch.modules import ReaderModule
from ..engine.backends.pytorch.weights import save_card_and_tokenizer, save_module
from ..engine.kinds import kind_of
from ..engine.kinds.checkpoints import find_checkpoint
from .recipe import Recipe


class FullWeights:
    """`saved` is the checkpoint to resume from."""

    def __init__(self, start: Checkpoint, saved: Path | None, recipe: Recipe) -> None:
        self.module = kind_of(start.card).load_module(find_checkpoint(saved) if saved else start, recipe.seed)

    def plain(self) -> ReaderModule:
        """With no layers but the model's own."""
        return self.module

    def save(self, tokenizer: Any, folder: Path) -> None:
        save_module(self.module, tokenizer, folder)


class LoraWeights(FullWeights):
    def __init__(self, start: Checkpoint, saved: Path | None, recipe: Recipe) -> None:
        from ..engine.backends.pytorch import adapters

        super().__init__(start, None, recipe)
        assert recipe.lora
        base = str(start.folder.resolve()) if Path(start.card.source).expanduser().is_dir() else start.card.source
        self._adapters, self._wrapped = adapters, adapters.add_lora(self.module, recipe.lora, base, recipe.seed)
        if saved:
            adapters.load_adapter(self._wrapped, saved, adapters.adapter_weights(saved))

    def plain(self) -> ReaderModule:
        """Merged on the host, tensor by tensor, since the device may have no room for a second copy in fp32."""
        on_host: dict[int, Any] = {id(buffer): buffer.to("cpu", copy=True) for buffer in self._wrapped.buffers()}
        for parameter in self._wrapped.parameters():
            on_host[id(parameter)] = torch.nn.Parameter(parameter.detach().to("cpu", copy=True), requires_grad=False)
        return type(self.module)(copy.deepcopy(self._wrapped, on_host).merge_and_unload(), self.module.card)

    def save(self, tokenizer: Any, folder: Path) -> None:
        self._adapters.save_adapter(self._wrapped, folder)
        save_card_and_tokenizer(self.module.card, tokenizer, folder)
