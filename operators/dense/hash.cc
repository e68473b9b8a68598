#include "lodc/operators/dense/hash.h"

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/hash.h"

namespace lodc {
namespace {

OpSchema hash_op() {
  return OpSchema("hash",
                  "A bucket for each id, the same on every platform and in every release. It is SplitMix64's output "
                  "number `id`, counted from 0, from the state that is its output number `seed` from the state 0, "
                  "modulo `mod_by`. Paddle's op of this name uses xxHash on whole rows, and gives other buckets.")
      .example("ids = i64[(7, -1), (7)]; hash(ids, mod_by=1000) -> i64[(38, 871), (38)]")
      .input("X", "Any values. An i32 gives the bucket of the same number as an i64.", integers)
      .output("Out", "Of type i64, with the shape and LoD of X.")
      .required_attr("mod_by", AttrKind::integer, "The number of buckets.")
      .attr("seed", 0, "Different seeds give unrelated buckets.")
      .no_gradient("Its result is an index.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        require(context.attr<int64_t>("mod_by") > 0, "there must be at least one bucket, not {}",
                context.attr<int64_t>("mod_by"));
        context.set_output("Out", context.input("X").with_dtype(i64));
      })
      .lower([](Lowering& lowering) {
        lowering.params = Hashing{random_bits(0, lowering.attr<int64_t>("seed")),
                                  static_cast<uint64_t>(lowering.attr<int64_t>("mod_by"))};
      })
      .kernels<int32_t, int64_t>([]<class T>(const KernelContext& k) { hash_kernel<T>(k); })
      .trait(portable<Hashing>("hash.h", "hash_kernel<T>(k)"));
}

}  // namespace

std::vector<OpSchema> hash_ops() { return {hash_op()}; }

Var hash(const Arg& ids, int64_t buckets, int64_t seed) {
  return unary("hash", ids, {{"mod_by", buckets}, {"seed", seed}});
}

}  // namespace lodc
