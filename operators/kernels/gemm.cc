#include "lodc/operators/kernels/gemm.h"

#include <dnnl.h>
#include <omp.h>

namespace lodc::kernels {

void gemm(const Product<float>& p) {
  // With k = 0, oneDNN leaves c as it was instead of clearing it.
  if (p.m == 0 || p.n == 0 || p.k == 0) return multiply(p);
  // oneDNN takes its thread count from the calling thread's OpenMP setting, which belongs to the host program.
  const int host_threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl_status_t status = dnnl_sgemm(p.transpose_a ? 'T' : 'N', p.transpose_b ? 'T' : 'N', p.m, p.n, p.k, p.alpha,
                                          p.a, p.a_stride, p.b, p.b_stride, p.accumulate ? 1 : 0, p.c, p.c_stride);
  omp_set_num_threads(host_threads);
  // It can only have run out of scratch memory, and this call is planned as one that cannot fail.
  if (status != dnnl_success) multiply(p);
}

}  // namespace lodc::kernels
