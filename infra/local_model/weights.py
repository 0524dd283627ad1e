"""Downloading SmolLM2, and writing it as the GGUF file that llama.cpp and Ollama load."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = Path(__file__).with_name("chat.jinja")
_FILE = Path(__file__).parents[2] / ".local-model" / "smollm2-135m.gguf"
_QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def model_file() -> Path:
    """The model's file. The first call downloads 270 MB and converts it."""
    if not _FILE.exists():
        _FILE.parent.mkdir(exist_ok=True)
        folder = snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"])
        unfinished = _FILE.with_suffix(".part")
        _convert(Path(folder), unfinished)
        unfinished.rename(_FILE)
    return _FILE


def _convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    _add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_text()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in _tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            tensor = _interleaved(tensor, count)
        target_name = names.get_name(name, try_suffixes=[".weight"])
        if tensor.ndim == 1:
            writer.add_tensor(target_name, tensor)
        else:
            packed = gguf.quants.quantize(tensor, _QUANTIZATION)
            writer.add_tensor(target_name, packed, raw_dtype=_QUANTIZATION)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    ids = tokenizer["model"]["vocab"]
    control = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.__getitem__)
    kinds = [gguf.TokenType.CONTROL if one in control else gguf.TokenType.NORMAL for one in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE.read_text())


def _tensors(file: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Read bfloat16 tensors, which NumPy has no type for: each is the top half of a float32."""
    with file.open("rb") as stream:
        index = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data = stream.read()
    index.pop("__metadata__", None)
    for name, entry in index.items():
        halves = np.frombuffer(data[slice(*entry["data_offsets"])], "<u2")
        yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def _interleaved(weights: np.ndarray, heads: int) -> np.ndarray:
    """Hugging Face rotates a head's first half against its second, and GGUF adjacent rows."""
    halves = weights.reshape(heads, 2, -1, weights.shape[-1])
    return np.stack([halves[:, 0], halves[:, 1]], axis=2).reshape(weights.shape)
