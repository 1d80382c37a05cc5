"""ModernBERT: rotary positions, and a sliding window in two layers of three."""

from .architecture import Architecture, Attention, Config, Norm, Stack, parts_of, under
from .family import Family, refuse
from .rotary import Parameters, rotary_positions

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_THETAS = {_GLOBAL: ("global_rope_theta", 160_000.0), _LOCAL: ("local_rope_theta", 10_000.0)}


class ModernBert(Family):
    default_pad_token = 50283
    span_head = "classifier"
    head_modules = ("head", "classifier")
    own_torch_layers = False
    overflows_in_fp16 = True

    def max_length(self, config: Config) -> int:
        return config.get("max_position_embeddings", 8192)

    def portable_config(self, config: Config) -> Config:
        """transformers 4 would pass over `rope_parameters` and `layer_types`, and take its defaults."""
        thetas = {key: _rope_parameters(config, kind)["rope_theta"] for kind, (key, _) in _THETAS.items()}
        period = [*_layer_types(config), _GLOBAL].index(_GLOBAL, 1)
        return config | thetas | {"global_attn_every_n_layers": period, "reference_compile": False}

    def architecture(self, config: Config) -> Architecture:
        hidden, layer, kinds = config["hidden_size"], "model.layers.{}.", _layer_types(config)
        attention = Attention.standard(hidden, config["num_attention_heads"])
        for other in set(kinds) - {_GLOBAL, _LOCAL}:
            refuse("layer_types", other)
        names = (
            under("model.", words="embeddings.tok_embeddings", embedding_norm="embeddings.norm")
            | parts_of(layer + "attn.Wqkv", "self_query", "self_key", "self_value")
            | parts_of(layer + "mlp.Wi", "gate", "up")
            | under(layer, self_norm="attn_norm", self_out="attn.Wo", feed_norm="mlp_norm", down="mlp.Wo")
            | {"final_norm": "model.final_norm", "head": "head.dense", "head_norm": "head.norm"}
        )
        sizes = attention.head_size, self.max_length(config)
        rotary = tuple(rotary_positions(_rope_parameters(config, kind), *sizes) for kind in kinds)
        windows = tuple(None if kind == _GLOBAL else config["local_attention"] // 2 for kind in kinds)
        return Architecture(
            hidden,
            config["hidden_activation"],
            Norm("layer", config["norm_eps"], first=True),
            Stack(len(kinds), attention, names, rotary, windows, first_norm=False),
            fp32_residual=True,
            head_activation=config["classifier_activation"],
            span_head=self.span_head,
        )


def _layer_types(config: Config) -> list[str]:
    period, layers = config.get("global_attn_every_n_layers", 3), range(config.get("num_hidden_layers", 22))
    return config.get("layer_types") or [_LOCAL if layer % period else _GLOBAL for layer in layers]


def _rope_parameters(config: Config, kind: str) -> Parameters:
    key, default = _THETAS[kind]
    theta = config.get(key, default) or config.get(*_THETAS[_GLOBAL])
    own = (config.get("rope_parameters") or {}).get(kind) or {}
    return {"rope_theta": theta} | own | (config.get("rope_scaling") or {})
