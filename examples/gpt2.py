"""DistilGPT-2 in plain NumPy. The greedy decoding loop, its growing cache and its early stop are one saved program.

    python examples/gpt2.py "The meaning of life is" [FOLDER]

It needs `huggingface_hub` and `tokenizers` 1, and downloads `distilbert/distilgpt2` (350 MB).
"""

import sys
from pathlib import Path

import numpy as np

import pirx

REPOSITORY = "distilbert/distilgpt2"
LAYERS, HEADS, WIDTH = 6, 12, 64
SPECS = pirx.Spec(("length",), "int64"), pirx.Spec((), "int64"), pirx.Spec((), "int64")


class GPT2:
    def __init__(self, weights):
        self.weights = weights

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, x, name):
        centred = x - x.mean(axis=-1, keepdims=True)
        scaled = centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)
        return scaled * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attend(self, x, name, keys, values, visible):
        """The caches are [time, HEADS, WIDTH]."""
        q, k, v = (part.reshape(len(x), HEADS, WIDTH) for part in np.split(self.linear(x, f"{name}.c_attn"), 3, axis=1))
        keys, values = np.concatenate([keys, k]), np.concatenate([values, v])
        scores = np.where(visible, q.transpose(1, 0, 2) @ keys.transpose(1, 2, 0) / WIDTH**0.5, -np.inf)
        powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
        context = powers / powers.sum(axis=-1, keepdims=True) @ values.transpose(1, 0, 2)
        return self.linear(context.transpose(1, 0, 2).reshape(x.shape), f"{name}.c_proj"), keys, values

    def feed_forward(self, x, name):
        h = self.linear(x, f"{name}.c_fc")
        return self.linear(0.5 * h * (1 + np.tanh(0.7978845608028654 * (h + 0.044715 * h * h * h))), f"{name}.c_proj")

    def next_logits(self, new_tokens, cache):
        """Extends `cache`, a list of each layer's keys and values, by `new_tokens`."""
        past = len(cache[0][0])
        positions = past + np.arange(len(new_tokens))
        visible = np.arange(past + len(new_tokens)) <= positions[:, None]
        x = self.weights["wte.weight"][new_tokens] + self.weights["wpe.weight"][positions]
        for layer in range(LAYERS):
            name = f"h.{layer}"
            attended, keys, values = self.attend(self.norm(x, f"{name}.ln_1"), f"{name}.attn", *cache[layer], visible)
            cache[layer] = keys, values
            x = x + attended
            x = x + self.feed_forward(self.norm(x, f"{name}.ln_2"), f"{name}.mlp")
        return self.norm(x[-1], "ln_f") @ self.weights["wte.weight"].T

    def generate(self, tokens, max_new, stop):
        """`tokens`, followed by up to `max_new` more. The token `stop` is the last."""
        empty = np.zeros((0, HEADS, WIDTH), np.float32)
        cache, unread = [(empty, empty) for _ in range(LAYERS)], tokens
        for _ in range(max_new):
            best = np.argmax(self.next_logits(unread, cache))
            unread = best.reshape(1)
            tokens = np.concatenate([tokens, unread])
            if best == stop:
                break
        return tokens


def load_model():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    stored = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    return GPT2({name.removeprefix("transformer."): array for name, array in stored.items()})


def load_tokenizer():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    return Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()


def main(prompt="The meaning of life is", folder="out"):
    path, tokenizer = Path(folder) / "gpt2.json", load_tokenizer()
    pirx.serialize_program(pirx.trace(load_model().generate, *SPECS), path)
    session = pirx.Session(pirx.deserialize_program(path))
    tokens = session.run(np.array(tokenizer.encode(prompt).ids), max_new=40, stop=tokenizer.token_to_id("."))
    print(tokenizer.decode(tokens.tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
