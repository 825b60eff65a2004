"""Writes SmolLM2-135M-Instruct as a GGUF file for llama.cpp: `make_model.py OUTPUT`.

llama.cpp's own converter needs PyTorch, which is many times the size of the model. The weights stay unquantized:
conda-forge's llama.cpp is built without AVX, and writes four times as fast from plain floats as from 8-bit ones.
"""

import hashlib
import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16, in which the weights come)
import numpy
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHA256 = {
    "config.json": "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
    "tokenizer.json": "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
    "model.safetensors": "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
}


def download(name):
    path = Path(hf_hub_download(REPOSITORY, name))
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest != SHA256[name]:
        sys.exit(f"{REPOSITORY}'s {name} has changed. If that is expected, its SHA256 here is now {digest}.")
    return path


def write_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def write_vocabulary(writer, config, tokenizer):
    tokens = [token for token, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda item: item[1])]
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def pair_rotary_rows(matrix, head_size):
    """Transformers rotates a head's row i with its row i + half; llama.cpp rotates neighbours."""
    half = head_size // 2
    order = [
        head + row + offset for head in range(0, len(matrix), head_size) for row in range(half) for offset in (0, half)
    ]
    return matrix[order]


def write_weights(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source_name, stored in weights.items():
        name = names.get_name(source_name, try_suffixes=[".weight"])
        tensor = stored.astype(numpy.float32)
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            tensor = pair_rotary_rows(tensor, head_size)
        writer.add_tensor(name, tensor)


def main(output):
    config = json.loads(download("config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    write_shape(writer, config)
    write_vocabulary(writer, config, json.loads(download("tokenizer.json").read_bytes()))
    write_weights(writer, config, load_file(download("model.safetensors")))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
