#pragma once

#include "lodc/operators/kernels/crf_steps.h"

namespace lodc::kernels {

/// The steps of a CRF in the widest vector instructions that this processor has.
const CrfSteps<float>& vector_crf_steps();

}  // namespace lodc::kernels
