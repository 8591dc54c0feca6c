"""Converts a model's safetensors weights to a 4-bit GGUF file, which llama.cpp runs.

llama.cpp's own converter needs PyTorch, so this one does without, for the Llama family alone.
"""

from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Precision
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from highway_engine.core.values import JsonObject, decode

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
# The first rule by which a tokenizer splits text, and llama.cpp's name for such tokenizers.
_PRE_TOKENIZERS = {"Digits": "smollm", "Split": "smaug-bpe"}
# Rounding harms these most.
_EIGHT_BIT = ("token_embd.", "output.", "attn_k.", "attn_v.")


class Inconvertible(Exception):
    """The model is of another kind."""


def convert(folder: Path, target: Path) -> None:
    if not any(folder.glob("*.safetensors")):
        raise Inconvertible("it has no safetensors weights")
    config = decode((folder / "config.json").read_bytes())
    if config.get("model_type") not in _ARCHITECTURES or config.get("rope_scaling"):
        raise Inconvertible("its architecture cannot be converted")
    # Memory that held the tensors would stay with the process while it serves.
    writer = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config)
    for name, weights in _tensors(folder, config):
        precision = _precision(name, weights)
        writer.add_tensor(name, gguf.quantize(weights, precision), raw_dtype=precision)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: JsonObject) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: JsonObject) -> None:
    tokenizer = decode((folder / "tokenizer.json").read_bytes())
    match tokenizer["pre_tokenizer"]:
        case {"pretokenizers": [{"type": rule}, {"type": "ByteLevel"}]} if rule in _PRE_TOKENIZERS:
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(_PRE_TOKENIZERS[rule])
        case _:
            raise Inconvertible("its tokenizer cannot be converted")
    tokens = [(f"[PAD{id}]", gguf.TokenType.UNUSED) for id in range(config["vocab_size"])]
    for text, id in tokenizer["model"]["vocab"].items():
        tokens[id] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _tensors(folder: Path, config: JsonObject) -> Iterator[tuple[str, NDArray[np.float32]]]:
    architecture = _ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for file in sorted(folder.glob("*.safetensors")):
        for own_name, tensor in SafetensorsLocal(file).tensors.items():
            if (name := names.get_name(own_name, try_suffixes=[".weight"])) is None:
                raise Inconvertible(f"its tensor {own_name} cannot be converted")
            stored = tensor.mmap_bytes().view(np.ndarray).reshape(*tensor.shape[:-1], -1)
            weights = gguf.dequantize(stored, Precision[tensor.dtype])
            if count := heads.get(name.split(".")[-2]):
                weights = _interleaved(weights, count)
            yield name, weights


def _interleaved(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i of its second half. llama.cpp, neighbours."""
    halves = weights.reshape(heads, 2, -1, weights.shape[-1])
    return halves.transpose(0, 2, 1, 3).reshape(weights.shape)


def _precision(name: str, weights: NDArray[np.float32]) -> Precision:
    if weights.ndim == 1:
        return Precision.F32
    is_delicate = ".".join(name.split(".")[-2:]).startswith(_EIGHT_BIT)
    return Precision.Q8_0 if is_delicate else Precision.Q4_0
