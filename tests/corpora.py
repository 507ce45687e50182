"""Tiny corpora in the layouts of the real ones."""

import json
import random

import tf_mtree as mt

NOUNS, ADJECTIVES = ["film", "plot", "cast", "music"], ["dull", "bad", "fair", "fine", "good"]
SIZES = {"train": 20, "dev": 6, "test": 8}
SICK_HEADER = (
    "pair_ID sentence_A sentence_B entailment_label relatedness_score entailment_AB entailment_BA "
    "sentence_A_original sentence_B_original sentence_A_dataset sentence_B_dataset SemEval_set"
)


def _sentences(seed, count):
    """`(noun, rank of the adjective)`."""
    rng = random.Random(seed)
    return [(rng.choice(NOUNS), (i + rng.randrange(2)) % 5) for i in range(count)]


def _text(noun, rank):
    return f"the {noun} is {ADJECTIVES[rank]}"


def _pairs(split):
    """`(a, b, the index of a class, a score)`."""
    sides = (_sentences(split + side, SIZES[split]) for side in "ab")
    return [(a, b, a[1] % 3, 1 + b[1] * 0.9) for a, b in zip(*sides, strict=True)]


def _lines(lines):
    return "".join(line + "\n" for line in lines)


def _amr(sentences):
    return _lines(f"(a / {ADJECTIVES[r]} :domain (n / {noun} :mod a))\n" for noun, r in sentences)


def _dependencies(sentences):
    columns = [_text(*s) for s in sentences], ["2 4 4 0"], ["det nsubj cop root"]
    return [_lines((column * len(sentences))[: len(sentences)]) for column in columns]


def sst(parsed=True):
    files = {}
    for split, count in SIZES.items():
        sentences = _sentences(split, count)
        files[f"trees/{split}.txt"] = _lines(
            f"({r} (2 (2 the) (2 {noun})) ({r} (2 is) ({r} {ADJECTIVES[r]})))"
            for noun, r in sentences
        )
        if parsed:
            names = (f"{split}/{name}" for name in ("sents.toks", "dparents.txt", "rels.txt"))
            files |= zip(names, _dependencies(sentences), strict=True)
            files[f"{split}/sents.amr"] = _amr(sentences)
    return files


def sick(parsed=True):
    files, rows = {}, [SICK_HEADER.replace(" ", "\t")]
    for split, name in zip(SIZES, ("TRAIN", "TRIAL", "TEST"), strict=True):
        for a, b, index, score in _pairs(split):
            label, texts = ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"][index], (_text(*a), _text(*b))
            others = ("A_neutral_B", "B_neutral_A", *texts, "FLICKR", "FLICKR")
            rows.append("\t".join(map(str, (len(rows), *texts, label, score, *others, name))))
        for i, side in enumerate("ab" if parsed else ""):
            sentences = [pair[i] for pair in _pairs(split)]
            names = (f"{split}/{side}.{suffix}" for suffix in ("toks", "parents", "rels"))
            files |= zip(names, _dependencies(sentences), strict=True)
            files[f"{split}/{side}.amr"] = _amr(sentences)
    return files | {"SICK.txt": _lines(rows)}


def snli(amr=True):
    """The last pair of each split has no gold label."""
    files = {}
    for split, count in SIZES.items():
        rows = []
        for i, (*sides, index, _) in enumerate(_pairs(split), 1):
            label = "-" if i == count else ["contradiction", "entailment", "neutral"][index]
            rows.append({"gold_label": label, "pairID": f"{split}{i}"})
            for n, (noun, rank) in enumerate(sides, 1):
                parse = f"( ( the {noun} ) ( is {ADJECTIVES[rank]} ) )"
                rows[-1] |= {f"sentence{n}": _text(noun, rank), f"sentence{n}_binary_parse": parse}
        files[f"snli_1.0_{split}.jsonl"] = _lines(map(json.dumps, rows))
        for i, side in enumerate("ab" if amr else ""):
            files[f"amr/{split}.{side}.amr"] = _amr(pair[i] for pair in _pairs(split))
    return files


def logic():
    def written(tree, node):
        parts = [written(tree, child) for child in tree.children()[node]]
        token = tree.tokens[node]
        forms = (token, "( not {} )", f"( {{}} ( {token} {{}} ) )")
        return forms[len(parts)].format(*parts)

    return {
        f"{split}{size}": _lines(
            "\t".join([p.label, written(p.a, p.a.root), written(p.b, p.b.root)])
            for p in mt.logic.generate(count if size else 1, split, size=size)
        )
        for split, count in (("train", 12), ("test", 2))
        for size in range(13)
    }


def vectors():
    rng, words = random.Random(0), ["the", "is", *NOUNS, *ADJECTIVES]
    return _lines(f"{word} {rng.random():.3f} {rng.random():.3f}" for word in words)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder
