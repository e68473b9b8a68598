#pragma once

// A typed function for each built-in op. docs/ops.md has their semantics.

#include "lodc/operators/basic_ops.h"
