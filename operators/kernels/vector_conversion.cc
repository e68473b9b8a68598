#include "lodc/operators/kernels/conversion.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_conversion.cc"
#include <hwy/foreach_target.h>

// This must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void convert_flat(ElementType from_type, const void* from, int64_t count, ElementType to_type, void* to) {
  convert_run(from_type, from, count, to_type, to);
}

}  // namespace

Conversion conversion() { return convert_flat; }

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(conversion);

Conversion vector_conversion() { return HWY_DYNAMIC_DISPATCH(conversion)(); }

}  // namespace lodc::kernels
#endif
