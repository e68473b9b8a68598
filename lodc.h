#pragma once

// All that a user of lodc needs. Each header can also be included alone.

// Building, running and saving programs.
#include "lodc/formats/feeds.h"
#include "lodc/formats/model.h"
#include "lodc/formats/npz.h"
#include "lodc/formats/paddle.h"
#include "lodc/formats/picture.h"
#include "lodc/formats/report.h"
#include "lodc/formats/trace.h"
#include "lodc/framework/graph/dot.h"
#include "lodc/framework/graph/prune.h"
#include "lodc/framework/ir/builder.h"
#include "lodc/framework/ir/verifier.h"
#include "lodc/framework/runtime/executor.h"
#include "lodc/framework/tensor/batch_builder.h"
#include "lodc/framework/text/parser.h"
#include "lodc/framework/text/tensor_literal.h"
#include "lodc/operators/nn/initializer.h"
#include "lodc/operators/nn/layers.h"
#include "lodc/operators/ops.h"
#include "lodc/passes/compile.h"
#include "lodc/passes/evaluate.h"
#include "lodc/passes/training/optimizers.h"
#include "lodc/passes/training/schedules.h"
#include "lodc/passes/training/training_mode.h"

// Adding ops and passes.
#include "lodc/framework/graph/rewriter.h"
#include "lodc/framework/runtime/kernel_context.h"
#include "lodc/framework/schema/expansion.h"
#include "lodc/framework/schema/grad_op_maker.h"
#include "lodc/framework/schema/infer_shape_context.h"
#include "lodc/framework/schema/lowering.h"
#include "lodc/framework/schema/op_registry.h"
#include "lodc/passes/backward/gradient_check.h"
#include "lodc/passes/plugin.h"
