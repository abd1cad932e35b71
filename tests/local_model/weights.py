"""SmolLM2 as a GGUF file, made here because llama.cpp's own converter needs PyTorch."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

from remit.infra.cache import cached

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def small_model():
    name = "SmolLM2-1.7B-Instruct.gguf"
    return cached("smollm2-1.7b", MODEL, lambda folder, _: _convert(folder / name)) / name


def _fetched(name):
    return Path(hf_hub_download(MODEL, name)).read_bytes()


def _convert(path):
    config, out = json.loads(_fetched("config.json")), gguf.GGUFWriter(path, "llama")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_eos_token_id(config["eos_token_id"])
    _add_vocabulary(out, json.loads(_fetched("tokenizer.json")))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in safetensors.deserialize(_fetched("model.safetensors")):
        upper_halves = np.frombuffer(stored["data"], "<u2").astype("<u4") << 16  # bfloat16
        tensor = upper_halves.view("<f4").reshape(stored["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves
            paired = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2)
            tensor = paired.reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        name = names.get_name(name, try_suffixes=[".weight"])
        out.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def _add_vocabulary(out, tokenizer):
    ids, special = tokenizer["model"]["vocab"], {it["id"] for it in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(sorted(ids, key=ids.get))
    out.add_token_types([kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(ids))])
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_add_bos_token(False)
