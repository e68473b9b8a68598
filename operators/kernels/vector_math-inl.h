// Vector functions that are right over the whole range of float, NaN and infinities included. Highway's own are
// right only inside stated ranges. Highway compiles this file once for each instruction set, hence the guard.
#if defined(LODC_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODC_VECTOR_MATH_INL_H
#undef LODC_VECTOR_MATH_INL_H
#else
#define LODC_VECTOR_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "lodc/operators/kernels/opcodes.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {

using namespace hwy::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace): the opcode table names its functions bare

using D = CappedTag<float, max_lanes>;
using V = Vec<D>;
inline constexpr D d;
inline constexpr auto lanes = static_cast<int64_t>(MaxLanes(d));
inline constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE V splat(float x) { return Set(d, x); }
HWY_INLINE V truth(Mask<D> mask) { return IfThenElseZero(mask, splat(1)); }
HWY_INLINE Mask<D> nan_lanes(V x) { return Not(Eq(x, x)); }
HWY_INLINE V larger(V a, V b) { return IfThenElse(Or(Gt(a, b), nan_lanes(a)), a, b); }
HWY_INLINE V smaller(V a, V b) { return IfThenElse(Or(Lt(a, b), nan_lanes(a)), a, b); }
HWY_INLINE V sign(V x) { return Sub(truth(Gt(x, Zero(d))), truth(Lt(x, Zero(d)))); }
HWY_INLINE V leak(V x, V slope) { return IfThenElse(Gt(x, Zero(d)), x, Mul(x, slope)); }

// Before AVX-512 a mask may not keep a load from faulting, and masked stores are slow. So a part of a vector moves as a
// half, a quarter and so on, each if it is needed. There must be fewer than a whole vector.

template <class Tag>
HWY_INLINE Vec<Tag> load_pieces(Tag tag, [[maybe_unused]] const float* from, [[maybe_unused]] int64_t count) {
  constexpr int64_t size = MaxLanes(Tag()) / 2;
  if constexpr (size == 0) {
    return Zero(tag);
  } else {
    const Half<Tag> half;
    const auto rest = load_pieces(half, from + (count & size), count);
    return (count & size) != 0 ? Combine(tag, rest, LoadU(half, from)) : Combine(tag, Zero(half), rest);
  }
}

template <class Tag>
HWY_INLINE void store_pieces(Tag, [[maybe_unused]] Vec<Tag> x, [[maybe_unused]] float* to,
                             [[maybe_unused]] int64_t count) {
  constexpr int64_t size = MaxLanes(Tag()) / 2;
  if constexpr (size > 0) {
    const Half<Tag> half;
    auto rest = LowerHalf(half, x);
    if ((count & size) != 0) {
      StoreU(rest, half, to);
      rest = UpperHalf(half, x);
    }
    store_pieces(half, rest, to + (count & size), count);
  }
}

/// The first `count` lanes from memory, from 0 to all but one, and zeros after them. Nothing past them is touched.
HWY_INLINE V load_first(const float* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  return load_pieces(d, from, count);
#else
  return MaskedLoad(FirstN(d, count), d, from);
#endif
}

HWY_INLINE void store_first(V x, float* to, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  store_pieces(d, x, to, count);
#else
  BlendedStore(x, FirstN(d, count), d, to);
#endif
}

/// Up to a vector of elements, with `fill` in the other lanes.
HWY_INLINE V load_or(const float* from, int64_t count, float fill) {
  return count >= lanes ? LoadU(d, from) : IfThenElse(FirstN(d, count), load_first(from, count), splat(fill));
}

HWY_INLINE void store_up_to(V x, float* to, int64_t count) {
  if (count >= lanes) return StoreU(x, d, to);
  store_first(x, to, count);
}

/// Calls `body(k)` on whole vectors that cover at least one vector's worth. The last may overlap the one before.
template <class Body>
HWY_INLINE void cover(int64_t count, const Body& body) {
  for (int64_t k = 0; k < count - lanes; k += lanes) body(k);
  body(count - lanes);
}

/// c0 + c1 x + c2 x² + ... The coefficients in this file are least-squares fits, reweighted towards equal relative
/// error.
template <class... Rest>
HWY_INLINE V polynomial(V x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

/// Keeps a NaN.
HWY_INLINE V clamp(V x, V low, V high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return Min(high, Max(low, x));  // these give their second operand if it is NaN
#else
  const V raised = IfThenElse(Lt(x, low), low, x);
  return IfThenElse(Gt(raised, high), high, raised);
#endif
}
HWY_INLINE V clamp(V x, float low, float high) { return clamp(x, splat(low), splat(high)); }

using Ints = RebindToSigned<D>;

/// e to some power, as `fraction` times 2 to the power `exponent`.
struct Power {
  V fraction;
  Vec<Ints> exponent;
};

HWY_INLINE Power power_of_e(V x) {
  constexpr float rounder = 0x1.8p23F;  // a sum with it has a whole number in its low bits
  const V shifted = MulAdd(x, splat(1.44269504F), splat(rounder));
  const V whole = Sub(shifted, splat(rounder));
  // The logarithm of 2 is in two parts, the first so short that its product is exact.
  const V rest = MulAdd(whole, splat(2.12194440e-4F), MulAdd(whole, splat(-0.693359375F), x));
  return {polynomial(rest, 1.0F, 1.0F, 0.499999934F, 0.166665206F, 0.0416683879F, 0.00836871534F, 0.0013814602F),
          Sub(BitCast(Ints(), shifted), BitCast(Ints(), splat(rounder)))};
}

/// For an exponent from -126 to 128, which gives infinity.
HWY_INLINE V power_of_two(Vec<Ints> exponent) { return BitCast(d, ShiftLeft<23>(Add(exponent, Set(Ints(), 127)))); }

HWY_INLINE V exp(V x) {
  // In two steps, so that the product itself overflows or fades to 0.
  const Power power = power_of_e(clamp(x, -105, 89));
  const auto half = ShiftRight<1>(power.exponent);
  return Mul(Mul(power.fraction, power_of_two(half)), power_of_two(Sub(power.exponent, half)));
}

HWY_INLINE V log(V x) {
  const V outside = IfThenElse(Eq(x, Zero(d)), splat(-infinity), Sqrt(x));  // the root is NaN or infinite as needed
  return IfThenElse(And(Gt(x, Zero(d)), Lt(x, splat(infinity))), Log(d, x), outside);
}

HWY_INLINE V log1p(V x) {
  // The quotient makes up for what 1 + x rounded away.
  const V shifted = Add(x, splat(1));
  const V corrected = Mul(log(shifted), Div(x, Sub(shifted, splat(1))));
  return IfThenElse(Or(Eq(shifted, splat(1)), Eq(x, splat(infinity))), x, corrected);
}

HWY_INLINE V sigmoid(V x) {
  const Power power = power_of_e(clamp(Neg(x), -87, 89));
  return Div(splat(1), MulAdd(power.fraction, power_of_two(power.exponent), splat(1)));
}

HWY_INLINE V tanh(V x) {
  const V bounded = clamp(x, -9, 9);
  const V square = Mul(bounded, bounded);
  const V top = polynomial(square, 1.0F, 0.133839801F, 0.00349899638F, 2.06612676e-05F, 1.34198279e-08F);
  const V bottom = polynomial(square, 1.0F, 0.46717301F, 0.0258902069F, 0.000329103874F, 7.80473215e-07F);
  return clamp(Div(Mul(bounded, top), bottom), -1, 1);
}

HWY_INLINE V erf(V x) {
  const V bounded = clamp(x, -4, 4);
  const V square = Mul(bounded, bounded);
  const V top =
      polynomial(square, 1.12837923F, 0.192935333F, 0.0530194826F, 0.00385641796F, 0.000283824163F, 1.98987982e-06F);
  const V bottom = polynomial(square, 1.0F, 0.504317284F, 0.115096264F, 0.0151539352F, 0.00117875938F, 3.74130504e-05F);
  return IfThenElse(Gt(Abs(x), splat(3.85F)), CopySign(splat(1), x), clamp(Div(Mul(bounded, top), bottom), -1, 1));
}

/// For arguments too rare to be worth a vector form.
template <Opcode Code>
HWY_INLINE V by_lane(V a, V b) {
  float left[lanes];
  float right[lanes];
  StoreU(a, d, left);
  StoreU(b, d, right);
  for (int64_t k = 0; k < lanes; ++k) left[k] = apply_scalar<Code>(left[k], right[k], 0.0F);
  return LoadU(d, left);
}

/// Highway's sine and cosine lose accuracy on larger angles.
HWY_INLINE bool all_small_angles(V x) { return AllTrue(d, Lt(Abs(x), splat(HWY_NATIVE_FMA ? 39000 : 100))); }

HWY_NOINLINE inline V sin(V x) { return all_small_angles(x) ? Sin(d, x) : by_lane<Opcode::sin>(x, x); }
HWY_NOINLINE inline V cos(V x) { return all_small_angles(x) ? Cos(d, x) : by_lane<Opcode::cos>(x, x); }

HWY_NOINLINE inline V pow(V a, V b) {
#if HWY_HAVE_FLOAT64
  if (AllTrue(d, And(IsFinite(a), IsFinite(b)))) {
    // An error in b log(a) is as large a share of the result, so that is found in double, and kept as two floats.
    const CappedTag<double, max_lanes / 2> wide;
    const Rebind<float, decltype(wide)> half;
    float high[lanes];
    float low[lanes];
    StoreU(Abs(a), d, high);
    StoreU(b, d, low);
    for (size_t k = 0; k < lanes; k += MaxLanes(wide)) {
      const auto base = PromoteTo(wide, LoadU(half, high + k));
      const auto logarithm = IfThenElse(Eq(base, Zero(wide)), Set(wide, -1e100), Log(wide, base));
      const auto product = Mul(logarithm, PromoteTo(wide, LoadU(half, low + k)));
      const auto bounded = Max(Min(product, Set(wide, 200)), Set(wide, -200));
      const auto rounded = DemoteTo(half, bounded);
      StoreU(rounded, half, high + k);
      StoreU(DemoteTo(half, Sub(bounded, PromoteTo(wide, rounded))), half, low + k);
    }
    const V size = Mul(exp(LoadU(d, high)), Add(LoadU(d, low), splat(1)));
    const Mask<D> whole = Eq(Floor(b), b);
    const V halved = Mul(b, splat(0.5F));
    const V result = IfThenElse(AndNot(Eq(Floor(halved), halved), whole), CopySign(size, a), size);
    return IfThenElse(AndNot(whole, Lt(a, Zero(d))), splat(std::numeric_limits<float>::quiet_NaN()), result);
  }
#endif
  return by_lane<Opcode::pow>(a, b);
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
