"""Model families: each one's limits, tensor names and layers. A new family is one file, and one line here."""

from . import bart, bert, deberta, distilbert, llama, modernbert, mpnet, roberta, t5
from .family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        bart.Bart("bart"),
        bert.Bert("bert"),
        bert.Bert("electra"),
        deberta.Deberta("deberta-v2"),
        distilbert.DistilBert("distilbert"),
        llama.Llama("llama"),
        llama.Mistral("mistral"),
        llama.Qwen2("qwen2"),
        llama.Qwen3("qwen3"),
        modernbert.ModernBert("modernbert"),
        mpnet.MPNet("mpnet"),
        roberta.Roberta("roberta"),
        roberta.Roberta("xlm-roberta"),
        t5.T5("t5"),
    )
}


def get_family(model_type: str) -> Family:
    """Any model type has one, but only those of `FAMILIES` are native."""
    return FAMILIES.get(model_type) or Family(model_type)
