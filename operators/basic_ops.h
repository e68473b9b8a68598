#pragma once

// Typed functions for the ops that other ops and the passes are written in.

#include "lodc/operators/control/call.h"
#include "lodc/operators/dense/constant.h"
#include "lodc/operators/dense/gather.h"
#include "lodc/operators/dense/layout.h"
#include "lodc/operators/dense/matmul.h"
#include "lodc/operators/dense/random.h"
#include "lodc/operators/dense/reduce.h"
#include "lodc/operators/nn/loss.h"
#include "lodc/operators/nn/softmax.h"
#include "lodc/operators/pointwise/activation.h"
#include "lodc/operators/pointwise/arithmetic.h"
#include "lodc/operators/pointwise/logic.h"
#include "lodc/operators/sequence/index_map.h"
#include "lodc/operators/sequence/pool.h"
#include "lodc/operators/sequence/sequence.h"
