#pragma once

// A typed function for each built-in op. docs/ops.md has their semantics.

#include "lodc/operators/basic_ops.h"
#include "lodc/operators/control/branch.h"
#include "lodc/operators/control/scan.h"
#include "lodc/operators/dense/hash.h"
#include "lodc/operators/dense/slicing.h"
#include "lodc/operators/dense/sorting.h"
#include "lodc/operators/nn/image.h"
#include "lodc/operators/nn/metric.h"
#include "lodc/operators/nn/norm.h"
#include "lodc/operators/nn/recurrent.h"
#include "lodc/operators/nn/training.h"
#include "lodc/operators/sequence/attention.h"
#include "lodc/operators/sequence/padding.h"
#include "lodc/operators/sequence/restructure.h"
#include "lodc/operators/sequence/statistic.h"
#include "lodc/operators/structured/beam_search.h"
#include "lodc/operators/structured/chunk.h"
#include "lodc/operators/structured/crf.h"
#include "lodc/operators/structured/ctc.h"
