"""Ranks sentences by meaning with all-MiniLM-L6-v2: an ONNX file from Hugging Face, run as native code by pirx.

pip install ".[onnx]" huggingface_hub "tokenizers>=1"
python examples/embed.py ["a query" ["a sentence" ...]]
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pirx

MODEL = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do I make my Python code run faster?"
SENTENCES = [
    "The python is a large snake that squeezes its prey.",
    "Profile the program first, then compile its slowest loops.",
    "Knead the dough for ten minutes and let it rise.",
    "She ran the last mile faster than the first.",
    "Vectorizing with NumPy can speed up a script a hundredfold.",
]


def embed(sentences):
    """A unit vector for each sentence: the mean of its tokens' states."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()  # it pads each text to 128
    session = pirx.Session(pirx.load_program(hf_hub_download(MODEL, "onnx/model.onnx")))
    encodings = tokenizer.encode_batch(sentences)
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    states = session.run(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
    totals = (states * mask[..., None]).sum(axis=1)
    return totals / np.linalg.norm(totals, axis=1, keepdims=True)


def rank(query, sentences):
    """Pairs of a cosine similarity and a sentence, the closest first."""
    vectors = embed([query, *sentences])
    return sorted(zip(vectors[1:] @ vectors[0], sentences, strict=True), reverse=True)


if __name__ == "__main__":
    query = sys.argv[1] if sys.argv[1:] else QUERY
    print(query)
    for score, sentence in rank(query, sys.argv[2:] or SENTENCES):
        print(f"  {score:6.3f}  {sentence}")
