"""Trains a tiny stanza tagger and parser."""

import json

from tests.samples import python

NOUNS, ADJECTIVES = ["film", "plot", "cast", "music"], ["good", "fine", "bad", "dull"]
TEXTS = [f"the {noun} is {adjective}" for noun in NOUNS for adjective in ADJECTIVES]

TRAIN = """
import json, sys
from stanza.models import parser, tagger
for module, arguments in zip((tagger, parser), json.load(sys.stdin)):
    module.main(arguments)
"""


def train_models(folder):
    columns = [("DET", 2, "det"), ("NOUN", 4, "nsubj"), ("AUX", 4, "cop"), ("ADJ", 0, "root")]
    with (folder / "train.conllu").open("w") as file:
        for text in TEXTS * 8:
            for i, (word, (tag, head, relation)) in enumerate(
                zip(text.split(), columns, strict=True), 1
            ):
                file.write(f"{i}\t{word}\t{word}\t{tag}\t{tag}\t_\t{head}\t{relation}\t_\t_\n")
            file.write("\n")
    common = f"--train_file {file.name} --eval_file {file.name} --lang en --shorthand en_tiny"
    common += " --no_pretrain --no_char --hidden_dim 32 --max_steps 60 --eval_interval 30"
    common += " --batch_size 200 --dropout 0 --word_dropout 0 --lr 0.01 --save_name tiny.pt"
    jobs = [
        [*common.split(), "--save_dir", str(folder / "en" / name)] for name in ("pos", "depparse")
    ]
    python(TRAIN, input=json.dumps(jobs), cwd=folder)
    chosen = {"tokenize": "tiny", "pos": "tiny", "lemma": "identity", "depparse": "tiny"}
    language = {name: {package: {}} for name, package in chosen.items()}
    language |= {
        "lang_name": "English",
        "packages": {"default": chosen},
        "default_processors": chosen,
    }
    (folder / "resources.json").write_text(json.dumps({"en": language}))
