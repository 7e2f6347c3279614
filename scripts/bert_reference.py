"""Write a real BERT in both file formats, with the hidden states that transformers gives.

pip install torch transformers safetensors
python scripts/bert_reference.py DIR [HUB_NAME]
HANSPAN_BERT_REFERENCE=DIR cargo test --release --lib real_bert -- --ignored --nocapture
"""

import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from transformers import BertModel

TEXTS = [
    "力",
    "一辆质量为1.5t的汽车以72km/h的速度匀速行驶，求它的动能。",
    "小球从斜面顶端由静止释放，沿光滑轨道滑到底端后水平飞出，不计空气阻力。" * 14,
]


def main(out: Path, name: str = "google-bert/bert-base-chinese") -> None:
    for folder in (out / "safetensors", out / "pytorch"):
        folder.mkdir(parents=True, exist_ok=True)
        for file in ("config.json", "vocab.txt"):
            shutil.copyfile(hf_hub_download(name, file), folder / file)
    weights = hf_hub_download(name, "model.safetensors")
    shutil.copyfile(weights, out / "safetensors" / "model.safetensors")
    torch.save(load_file(weights), out / "pytorch" / "pytorch_model.bin")

    tokens = (out / "pytorch" / "vocab.txt").read_text("utf-8").split("\n")
    bert = BertModel.from_pretrained(out / "safetensors")
    states = []
    with torch.no_grad():
        for text in TEXTS:
            ids = [tokens.index(token) for token in ["[CLS]", *text, "[SEP]"]]
            states.append(bert(torch.tensor([ids])).last_hidden_state[0, 1:-1])
    note = {"hanspan": "\n".join(TEXTS)}
    save_file({"hidden": torch.cat(states)}, out / "hidden.safetensors", note)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
