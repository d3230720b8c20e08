"""compare.py QUESTION TOKENS: checks ./generate against the greedy choices of `transformers`, from
the files as they are published, and from the same weights saved as three shards in f32."""

import subprocess
import sys
import tempfile

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

question, count = sys.argv[1:]
published = snapshot_download(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"],
)
tokenizer = AutoTokenizer.from_pretrained(published)
model = AutoModelForCausalLM.from_pretrained(published, dtype=torch.float32)
turn = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
inputs = tokenizer(turn, return_tensors="pt")
prompt = inputs.input_ids[0].tolist()
whole = model.generate(**inputs, max_new_tokens=int(count), do_sample=False)
theirs = whole[0, len(prompt) :].tolist()
print(f"transformers: {tokenizer.decode(theirs)!r}")


def agrees(label: str, checkpoint: str) -> bool:
    printed = subprocess.check_output(["./generate", checkpoint, count, *map(str, prompt)])
    ours = [int(word) for word in printed.split()]
    print(f"{label + ':':13} {tokenizer.decode(ours)!r}")
    return ours == theirs


with tempfile.TemporaryDirectory() as shards:
    model.save_pretrained(shards, max_shard_size="200MB")
    sys.exit(not all([agrees("published", published), agrees("f32 shards", shards)]))
