# /// script
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Downloads SmolLM3-3B and converts it for llama.cpp: `uv run live/convert.py OUT.gguf`.

llama.cpp's own converter needs PyTorch. This one needs NumPy, and `llama-quantize` on the PATH.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - teaches NumPy the weights' type
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM3-3B"
CHAT_TEMPLATE = Path(__file__).with_name("chat_template.jinja")


def add_shape(out: gguf.GGUFWriter, config: dict) -> None:
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(out: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    by_id = {id: (text, gguf.TokenType.NORMAL) for text, id in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        by_id[token["id"]] = token["content"], kind
    texts, kinds = zip(*(by_id[id] for id in range(len(by_id))), strict=True)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smaug-bpe")  # llama.cpp's name for this model's way of splitting text
    out.add_token_list(texts)
    out.add_token_types(kinds)
    special = gguf.SpecialVocab(source, load_merges=True)
    special.chat_template = CHAT_TEMPLATE.read_text()
    special.add_special_token["bos"] = False
    special.add_to_gguf(out, quiet=True)


def add_weights(out: gguf.GGUFWriter, source: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    # Hugging Face stores a head's rotary pairs as two halves. llama.cpp wants each pair side by side.
    paired = np.arange(head_size).reshape(2, -1).T.ravel()
    for shard in sorted(source.glob("*.safetensors")):
        with safe_open(shard, "numpy") as tensors:
            for name in tensors.keys():  # noqa: SIM118 - it is no dict
                weights, target = tensors.get_tensor(name), names.get_name(name, try_suffixes=[".weight"])
                if name.endswith(("q_proj.weight", "k_proj.weight")):
                    weights = weights.reshape(-1, head_size, weights.shape[1])[:, paired].reshape(
                        weights.shape
                    )
                if weights.ndim == 1:
                    out.add_tensor(target, weights.astype(np.float32))
                else:
                    out.add_tensor(target, weights.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)


def convert(target: Path) -> None:
    source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))
    config = json.loads((source / "config.json").read_bytes())
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        whole, small = Path(folder, "bf16.gguf"), Path(folder, "q4.gguf")
        out = gguf.GGUFWriter(whole, "smollm3", use_temp_file=True)
        add_shape(out, config)
        add_tokenizer(out, source)
        add_weights(out, source, config)
        out.write_header_to_file()
        out.write_kv_data_to_file()
        out.write_tensors_to_file()
        out.close()
        subprocess.run(["llama-quantize", whole, small, "Q4_0"], check=True)
        small.replace(target)  # last, so that an interrupted conversion leaves no half of a model


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if not shutil.which("llama-quantize"):
        sys.exit(
            "llama-quantize is not on the PATH. Install llama.cpp: docs/guides/local-models.md says how."
        )
    convert(Path(sys.argv[1]))
