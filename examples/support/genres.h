#pragma once

#include <lodc/lodc.h>

#include "corpus.h"

namespace example {

/// Trains `encode`, which takes word ids and the size of the vocabulary to a row for each example, to tell genres
/// apart, and prints its accuracy. An example is a sentence if `lod_level` is 1, and a document if it is 2.
void train_genres(const Corpus& corpus, int lod_level, int epochs, lodc::Var (*encode)(const lodc::Var&, int64_t));

}  // namespace example
