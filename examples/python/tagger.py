"""Trains a part-of-speech tagger, a bidirectional GRU under a CRF, on the English Web Treebank. Needs tqdm."""

import argparse
from collections import Counter
from pathlib import Path

import conllu
import lodc
from lodc import layers, ops
from tqdm import tqdm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with en_ewt-ud-dev.conllu to train on, and en_ewt-ud-test.conllu")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--int8", action="store_true", help="then quantise it, and score that too")
    args = parser.parse_args()
    train, test = (conllu.read(args.folder / f"en_ewt-ud-{part}.conllu") for part in ("dev", "test"))

    # Words seen only once count as unknown, so that the model learns what to do with those.
    counts = Counter(word for sentence in train for word in sentence.words)
    vocabulary = {word: k for k, word in enumerate(["<unknown>", *(word for word in counts if counts[word] > 1)])}
    tag_set = {tag: k for k, tag in enumerate(sorted({tag for sentence in train + test for tag in sentence.tags}))}

    def columns(sentences: list[conllu.Sentence]) -> dict[str, list[list[int]]]:
        return {
            "words": [[vocabulary.get(word, 0) for word in sentence.words] for sentence in sentences],
            "tags": [[tag_set[tag] for tag in sentence.tags] for sentence in sentences],
        }

    program = lodc.Program()
    words = program.data("words", lodc.i64, lod_level=1)
    tags = program.data("tags", lodc.i64, lod=words.lod)
    vectors = layers.dropout(layers.embedding(words, len(vocabulary), 64), 0.3)
    emission = layers.fc(layers.dropout(layers.bidirectional_gru(vectors, 64), 0.3), len(tag_set))
    transition = layers.crf_transition(emission)
    loss = ops.mean(ops.linear_chain_crf(emission, transition, tags))
    path = ops.crf_decoding(emission, transition)[:, 0]
    accuracy = ops.mean(ops.cast(ops.equal(path, tags), out_dtype=lodc.f32))
    lodc.Adam(5e-3).minimize(loss)

    step = lodc.Executor(lodc.compile(program, [loss]))
    batches = lodc.Batches(program, columns(train), 32)
    with tqdm(total=args.epochs * len(batches), unit="batch") as bar:
        for epoch in range(args.epochs):
            for feeds in batches:
                bar.set_postfix(epoch=epoch + 1, loss=step.run(feeds)[loss].item(), refresh=False)
                bar.update()

    score = lodc.Executor(lodc.compile(program, [accuracy], inference=True), step.scope)
    print(f"test accuracy {score.run(columns(test))[accuracy].item():.2%}")

    if args.int8:
        small = lodc.quantize(program, step.scope, columns(train[::10]), [accuracy, path])
        score = lodc.Executor(lodc.compile(small.program), small.scope)
        print(f"{small.report}int8 test accuracy {score.run(columns(test))[0].item():.2%}")


if __name__ == "__main__":
    main()
