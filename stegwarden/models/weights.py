"""Loading a model by hub name or folder. Importing this module imports torch."""

from pathlib import Path
from typing import Any, Literal

from stegwarden.errors import ModelError

try:
    import torch
    import transformers
except ImportError as error:
    raise ModelError(f"local models need the `local` extra: pip install '.[local]' ({error})") from error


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


def _has_int8() -> bool:
    return best_device() == "cpu" and bool(torch.cpu._is_vnni_supported())


def pack_weights(model: torch.nn.Module) -> None:
    """Put the linear layers in int8, where the processor is faster in that."""
    if not _has_int8():
        return
    from stegwarden.models import int8

    inputs = int8.InputQuantizer()
    for parent in [module for module in model.modules() if next(module.children(), None) is not None]:
        for name in [name for name, child in parent.named_children() if type(child) is torch.nn.Linear]:
            setattr(parent, name, int8.Int8Linear(getattr(parent, name), inputs))
    model.float()


def load_packed(name: str, head: Any = transformers.AutoModelForCausalLM) -> tuple[Any, Any]:
    """As `load` and `pack_weights`, but never holding a whole model in float32 that is to be int8."""
    model, tokenizer = load(name, head, dtype="auto" if _has_int8() else None)
    pack_weights(model)
    return model, tokenizer
