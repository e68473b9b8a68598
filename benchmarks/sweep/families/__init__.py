"""The cases, by family.

A result of lodc is dense and has memory of its own, so where PyTorch would give a view, its form copies that view.
"""

from . import dense, images, indexing, losses, pointwise, recurrent, restructure, sequences, structured, training

MODULES = (pointwise, dense, indexing, losses, images, sequences, restructure, recurrent, structured, training)
FAMILIES = {module.__name__.rpartition(".")[2]: module.cases for module in MODULES}

# Ops that only serve another, whose case times them.
SERVES = {
    "attention_grad": "attention",
    "layer_norm_grad": "layer_norm",
    "linear_chain_crf_grad": "linear_chain_crf",
    "warpctc_grad": "warpctc",
    "while_grad": "while",
    "beam_select": "beam_search",
    "convolve": "conv2d",
    "fused_convolve": "conv2d",
    "fold_windows": "pool2d",
    "correlate": "conv2d",
    "take_columns": "take_along_axis",
    "scatter_columns": "take_along_axis",
    "grid_cells": "im2sequence",
    "sequence_joined_places": "sequence_concat",
    "sequence_spans": "sequence_slice",
    "sequence_top_rows": "sequence_topk",
    "sequence_repeats": "sequence_expand",
    "given_level": "lod_reset",
    "merged_level": "merge_levels",
    "scaled_level": "sequence_reshape",
}
UNTIMED = {op: f"Timed as a part of `{other}`." for op, other in SERVES.items()} | {
    "beam_search_decode": "It follows offsets from step to step, and PyTorch has nothing like it.",
    **dict.fromkeys(
        [
            "dequantize",
            "take_quantized_rows",
            "pool_quantized_rows",
            "quantized_matmul",
            "pack_quantized",
            "fused_quantized_matmul",
        ],
        "`benchmarks/run int8` times it in whole models.",
    ),
    "quantized_convolve": "`benchmarks/run int8_paddle` times it in whole models.",
    "fixed_level": "It makes offsets and no elements, and PyTorch has no levels.",
    "even_level": "It makes offsets and no elements, and PyTorch has no levels.",
}
