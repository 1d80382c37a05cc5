"""Model families: each one's limits, tensor names and layers. A new family is one file, and one line here."""

from . import (
    bart,
    bert,
    deberta,
    distilbert,
    gemma2,
    gemma3,
    llama,
    ministral3,
    modernbert,
    mpnet,
    phi3,
    roberta,
    smollm3,
    t5,
)
from .family import Family
from .multimodal import Multimodal


def get_family(model_type: str) -> Family:
    """Any model type has one, but only those of `FAMILIES` are native."""
    return FAMILIES.get(model_type) or Family(model_type)


FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        bart.Bart("bart"),
        bert.Bert("bert"),
        bert.Bert("electra"),
        deberta.Deberta("deberta-v2"),
        distilbert.DistilBert("distilbert"),
        gemma2.Gemma2("gemma2"),
        gemma3.Gemma3("gemma3_text"),
        Multimodal("gemma3", "gemma3_text", get_family),
        llama.Llama("llama"),
        llama.Mistral("ministral"),
        llama.Mistral("mistral"),
        llama.Qwen2("qwen2"),
        llama.Qwen3("qwen3"),
        ministral3.Ministral3("ministral3"),
        Multimodal("mistral3", "mistral", get_family),
        modernbert.ModernBert("modernbert"),
        mpnet.MPNet("mpnet"),
        phi3.Phi3("phi3"),
        roberta.Roberta("roberta"),
        roberta.Roberta("xlm-roberta"),
        smollm3.SmolLM3("smollm3"),
        t5.T5("t5"),
    )
}
