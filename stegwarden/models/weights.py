"""Loading a model by hub name or folder. Importing this module imports torch."""

from pathlib import Path
from typing import Any, Literal

from stegwarden.errors import ModelError

try:
    import torch
    import transformers
except ImportError as error:
    raise ModelError(f"local models need the `local` extra: pip install '.[local]' ({error})") from error

LARGE_VOCABULARY = 100_000
"""A larger table of embeddings stays in the precision of its file. Only the rows in use are widened."""


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def best_dtype(device: str) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def load(
    name: str,
    head: Any = transformers.AutoModelForCausalLM,
    *,
    device: str | None = None,
    dtype: torch.dtype | Literal["auto"] | None = None,
) -> tuple[Any, Any]:
    """The model, ready for inference, and its tokenizer. A hub name may end in `@revision`."""
    device = device or best_device()
    source, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision or "main")
        model = head.from_pretrained(source, revision=revision or "main", dtype=dtype or best_dtype(device))
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot load the model {name}: {error}") from error
    return model.to(device).eval().requires_grad_(False), tokenizer


def pack_weights(model: torch.nn.Module) -> None:
    """On a CPU, put the linear layers in 8-bit integers, which take a quarter of the memory of float32."""
    if best_device() != "cpu":
        return
    from stegwarden.models import int8

    inputs = int8.InputQuantizer()
    for parent in [module for module in model.modules() if next(module.children(), None) is not None]:
        for name in [name for name, _ in parent.named_children()]:
            child = getattr(parent, name)
            if type(child) is torch.nn.Linear:
                has_vnni = torch.cpu._is_vnni_supported()
                setattr(
                    parent, name, int8.Int8Linear(child, inputs) if has_vnni else int8.StoredLinear(child)
                )
    for module in model.modules():
        if type(module) is torch.nn.Embedding and module.num_embeddings > LARGE_VOCABULARY:
            module.weight.data = module.weight.clone()  # Otherwise the whole file would stay mapped.
            module.register_forward_hook(lambda _module, _tokens, rows: rows.float())
        else:
            module._apply(
                lambda tensor: tensor.float() if tensor.is_floating_point() else tensor, recurse=False
            )


def load_packed(name: str, head: Any = transformers.AutoModelForCausalLM) -> tuple[Any, Any]:
    """As `load` and `pack_weights`, but never holding a whole model in float32 that is to be int8."""
    model, tokenizer = load(name, head, dtype="auto" if best_device() == "cpu" else None)
    pack_weights(model)
    return model, tokenizer
