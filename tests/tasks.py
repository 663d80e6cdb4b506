"""Rows in each method's own form, which a tiny random model can learn from in seconds."""

import base64
import io

from tests.fleet import TOPICS, write_recipe
from tests.support import Program, chat, save_tokenizer, sets, write_rows

ASKED = [(f"note {number}: {TOPICS[number % 4]}", TOPICS[number % 4]) for number in range(61)]
FORMS = {
    "chat": [chat(question, topic) for question, topic in ASKED],
    "text": [{"text": f"{question} is about the {topic} and the {topic} alone"} for question, topic in ASKED],
    "pairs": [{"prompt": question, "chosen": f"yes {topic}", "rejected": f"no {topic}"} for question, topic in ASKED],
    "judged": [
        {"prompt": question, "completion": f"{'yes' if number % 3 else 'no'} {topic}", "label": bool(number % 3)}
        for number, (question, topic) in enumerate(ASKED)
    ],
    "sums": [{"question": question, "answer": "It is seven.\n#### 7"} for question, _ in ASKED],
}
DIGITS = "def digits(answer, reference, prompt):\n    return sum(map(str.isdigit, answer)) / (len(answer) or 1)\n"
VL_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{% if p.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ p.text }}{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class School(Program):
    """A home, a recipe and a file of each form."""

    def open(self, model_dir):
        self.home.parent.mkdir(parents=True, exist_ok=True)
        self.recipe = write_recipe(self.home.parent / "recipe.yaml", model_dir)
        self.files = {form: write_rows(self.home.parent / f"{form}.jsonl", rows) for form, rows in FORMS.items()}
        (self.home.parent / "own.py").write_text(DIGITS)
        self.digits = f"{self.home.parent / 'own.py'}:digits"
        return self

    def words(self, name, form, method, until, **changes):
        chosen = sets(**{"train__method": method, "train__schedule__epochs": 3} | changes)
        return ["run", self.recipe, "--data", self.files[form], "--name", name, "--until", until, "--json", *chosen]

    def run(self, name, form, method="{kind: lora}", until="checkpoint", **changes):
        return self(*self.words(name, form, method, until, **changes))

    def summary(self, name, asset="checkpoint"):
        from mindxtrain_assets.provenance.record import read_record

        return read_record(self.run_folder(name), asset).summary


def picture(colour, size=(32, 32)):
    from PIL import Image

    Image.new("RGB", size, colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def as_uri(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def save_seeing_model(folder):
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText, AutoTokenizer
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

    tokenizer = AutoTokenizer.from_pretrained(save_tokenizer(folder, VL_TEMPLATE))
    tokenizer.add_tokens(["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"], special_tokens=True)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "initializer_range": 0.1}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    text = {"vocab_size": 644, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    vision = {"depth": 1, "num_heads": 4, "out_hidden_size": 64, "patch_size": 8, "deepstack_visual_indexes": [0]}
    config = AutoConfig.for_model(
        "qwen3_vl",
        text_config=sizes | text | {"head_dim": 16, "rope_parameters": rope, "max_position_embeddings": 1024},
        vision_config=sizes | vision | {"num_position_embeddings": 16},
        vision_start_token_id=640,
        image_token_id=641,
        vision_end_token_id=642,
        video_token_id=643,
    )
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config, dtype=torch.float32).save_pretrained(folder)
    Qwen2VLImageProcessorPil(patch_size=8, size={"shortest_edge": 256, "longest_edge": 4096}).save_pretrained(folder)
    return folder
