# /// script
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Makes a model for live.py, small enough for any laptop: `uv run tests/agents/models/smollm.py OUT.gguf`."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - teaches NumPy the weights' type
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

# The model has no template for tools. This is the Hermes form, which llama.cpp can parse, with two
# worked examples, without which a model this small only talks.
TEMPLATE = """\
{%- if tools %}{{ '<|im_start|>system\\n' }}
{%- for message in messages if message.role == 'system' %}{{ message.content + '\\n' }}{% endfor %}
{{- 'You can call these functions:\\n<tools>\\n' }}
{%- for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{% endfor %}
{{- '</tools><|im_end|>\\n' }}
{%- for a, b in [[2, 3], [7, 4]] %}
{{- '<|im_start|>user\\nMultiply ' ~ a ~ ' by ' ~ b ~ '<|im_end|>\\n<|im_start|>assistant\\n<tool_call>\\n' }}
{{- '{"name": "mult", "arguments": {"a": ' ~ a ~ ', "b": ' ~ b ~ '}}\\n</tool_call><|im_end|>\\n' }}
{{- '<|im_start|>user\\n<tool_response>\\n' ~ a * b ~ '\\n</tool_response><|im_end|>\\n' }}
{{- '<|im_start|>assistant\\nThe answer is ' ~ a * b ~ '.<|im_end|>\\n' }}
{%- endfor %}
{%- endif %}
{%- for message in messages if message.role != 'system' or not tools %}
{%- if message.role == 'tool' %}
{{- '<|im_start|>user\\n<tool_response>\\n' + message.content + '\\n</tool_response><|im_end|>\\n' }}
{%- else %}{{ '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\\n' }}
{%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


def fetch(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


config = json.loads(fetch("config.json").read_bytes())
tokenizer = json.loads(fetch("tokenizer.json").read_bytes())
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

out = gguf.GGUFWriter(sys.argv[1], "llama")
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(heads["q_proj"])
out.add_head_count_kv(heads["k_proj"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

vocabulary = tokenizer["model"]["vocab"]
special = {each["content"] for each in tokenizer["added_tokens"]}
tokens = sorted(vocabulary, key=vocabulary.get)
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
out.add_token_merges(
    [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
)
out.add_bos_token_id(config["bos_token_id"])
out.add_eos_token_id(config["eos_token_id"])
out.add_add_bos_token(False)
out.add_chat_template(TEMPLATE)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in load_file(fetch("model.safetensors")).items():
    if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the two rotary halves
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    kind = np.float32 if weights.ndim == 1 else np.float16
    out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.astype(np.float32).astype(kind))

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
