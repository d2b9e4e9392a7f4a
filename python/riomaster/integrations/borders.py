"""Whether a model keeps the documents of a packed row apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from ..errors import UsageError

_ROWS = [1, 2, 1, 2, 3, 1, 2, 3], [3, 3, 2, 3, 3, 1, 2, 3]  # Only their first documents differ.
_BORDER = 4


def _second_document(model: Any, like: Mapping[str, Any], tokens: list[int]) -> Any:
    ids = like["input_ids"].new_tensor([tokens])
    positions = torch.arange(len(tokens), device=ids.device)[None]
    inputs = {
        name: value.new_zeros(ids.shape) if torch.is_tensor(value) else value
        for name, value in like.items()
    }
    inputs |= {"input_ids": ids, "position_ids": positions % _BORDER}
    if "labels" in like:
        inputs["labels"] = ids.masked_fill(positions <= _BORDER, -100)
    output = model(**inputs)
    parts = list(output.values()) if isinstance(output, Mapping) else output
    parts = [*filter(torch.is_tensor, parts)] if isinstance(parts, (list, tuple)) else [parts]
    by_token = [part[:, _BORDER:] for part in parts if part.shape[:2] == ids.shape]
    return (by_token or parts)[0]


def check_borders(model: Any, like: Mapping[str, Any], name: str) -> None:
    """`like` is a packed batch, on the model's device."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            one, other = (_second_document(model, like, tokens) for tokens in _ROWS)
    finally:
        for module, training in modes.items():
            module.training = training
    precision, one, other = torch.finfo(one.dtype).eps, one.float(), other.float()
    if (one - other).abs().max() > max(1e-5, 2 * precision) * one.abs().max():
        raise UsageError(
            f"{name} lets the documents of a packed row attend to each other, since it takes no "
            "borders from position_ids. Leave out pack, and give length= and batch_length="
        )
