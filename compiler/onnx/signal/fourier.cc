#include "compiler/onnx/signal/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <optional>

// Cooley and Tukey's algorithm with large radices, so that its passes are matrix products.
namespace hone::onnx {
namespace {

// A pass costs 4 * radix multiply-adds for each value, and the twiddles between two about as much
// as a radix of 16.
constexpr int64_t kBestRadix = 32;
// Up to here, one pass costs less than Bluestein's two transforms of twice the length.
constexpr int64_t kLargestRadix = 256;

Expr Wrapped(const Expr& value, const Index& modulus) {
  return Apply(Op::kRem, {value, IndexValue(modulus)});
}

// cos(2 pi (steps / period + quarters / 4)), from an exactly reduced angle and with exact zeros.
Expr Cosine(DType type, const Expr& steps, const Index& period, const Index& quarters) {
  // For a sine, in quarter steps.
  const Expr phase =
      Wrapped(steps, period) * IndexValue(4) + IndexValue(quarters + 1) * IndexValue(period);
  const Expr angle = Cast(phase, DType::kFloat64) *
                     Constant(DType::kFloat64, std::numbers::pi / 2) /
                     IndexAs(DType::kFloat64, period);
  return Select(Equal(Wrapped(phase, period * 2), IndexValue(0)), Constant(type, 0),
                Cast(Apply(Op::kSin, {angle}), type));
}

Expr Steps(const Index& a, const Index& b, bool is_inverse) {
  const Expr product = IndexValue(a) * IndexValue(b);
  return is_inverse ? product : -product;
}

// The complex product with a table that broadcasts, and has both parts.
Array Times(const Array& x, const Array& table, int parts = 2) {
  const int last = x.rank() - 1;
  return x.builder->Map(With(x.shape, last, parts), [&](const Indices& i) {
    const Index& part = i[last];
    const Expr from_real = x(With(i, last, 0)) * table.Stretched(i);
    if (x.shape[last] == 1) return from_real;
    const Expr from_imaginary = x(With(i, last, 1)) * table.Stretched(With(i, last, 1 - part));
    return from_real + from_imaginary * IndexAs(x.type, part * 2 - 1);
  });
}

// The transform along `axis` by its definition. The frequencies take the place of that axis.
Array Pass(const Array& x, int axis, const Spectrum& spectrum) {
  const int last = x.rank() - 1;
  const Shape depth = {x.shape[axis], x.shape[last]};
  // By the parts of an input and an output.
  const Array roots = x.builder->Map(Chain({depth, {spectrum.parts}}), [&](const Indices& i) {
    return Cosine(x.type, Steps(i[0], 1, spectrum.is_inverse), depth[0], i[1] - i[2]);
  });
  const Array matrix =
      x.builder->Map(Chain({depth, {spectrum.parts, spectrum.bins}}), [&](const Indices& i) {
        const Expr power = Wrapped(IndexValue(i[0]) * IndexValue(i[3]), depth[0]);
        return roots.Gathered({0, i[1], i[2]}, {0}, {power});
      });
  return x.builder->Reduce(With(With(x.shape, axis, spectrum.bins), last, spectrum.parts), depth,
                           Reducer::kSum, [&](const Indices& i, const Indices& k) {
                             return x(With(With(i, axis, k[0]), last, k[1])) *
                                    matrix(Chain({k, {i[last], i[axis]}}));
                           });
}

// The length is the product of the radices, of which only the last may depend on sizes.
Array CooleyTukey(const Array& x, const Shape& radices, const Spectrum& spectrum) {
  const int axis = x.rank() - 2;
  if (radices.size() == 1) return Pass(x, axis, spectrum);
  const Index& radix = radices[0];
  const Index rest = ElementCount(Tail(radices, 1));
  const Shape batch = Part(x.shape, 0, axis);
  const Array split = View(x, Chain({batch, {radix, rest, x.shape.back()}}), [&](const Indices& i) {
    return Chain({Part(i, 0, axis), {i[axis] * rest + i[axis + 1], i.back()}});
  });
  const Array first = Pass(split, axis, {.bins = radix, .is_inverse = spectrum.is_inverse});
  const Array twiddles = x.builder->Map({radix, rest, 2}, [&](const Indices& i) {
    return Cosine(x.type, Steps(i[0], i[1], spectrum.is_inverse), radix * rest, -i[2]);
  });
  const Array y = CooleyTukey(Times(first, twiddles), Tail(radices, 1),
                              {CeilDiv(spectrum.bins, radix), spectrum.parts, spectrum.is_inverse});
  return View(y, Chain({batch, {spectrum.bins, spectrum.parts}}), [&](const Indices& i) {
    return Chain({Part(i, 0, axis), {i[axis] % radix, i[axis] / radix, i.back()}});
  });
}

// Factors of about equal size. Nothing if a prime factor is too large for a pass.
std::optional<Shape> Radices(int64_t length) {
  Shape radices;
  while (length > 2 * kBestRadix) {
    const double bits = std::log2(length);
    const double wanted = bits / std::ceil(bits / std::log2(kBestRadix));
    const auto miss = [&](int64_t radix) { return std::abs(std::log2(radix) - wanted); };
    std::optional<int64_t> best;
    for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
      if (length % radix == 0 && (!best || miss(radix) < miss(*best))) best = radix;
    }
    if (!best) return std::nullopt;
    radices.emplace_back(*best);
    length /= *best;
  }
  if (length > 1 || radices.empty()) radices.emplace_back(length);
  return radices;
}

// Those of a convenient length of at least `least`. The number of passes cannot follow a run-time
// length, so the last radix does.
Shape PaddedRadices(const Index& least) {
  if (!least.is_constant()) {
    return {kBestRadix, kBestRadix, CeilDiv(least, kBestRadix * kBestRadix)};
  }
  // A power of two times at most 32, which is less than 7% too long.
  const auto unit = static_cast<int64_t>(std::bit_ceil<uint64_t>(least.value()) / kBestRadix);
  const std::optional<Shape> radices = Radices(CeilDiv(least, unit).value() * unit);
  HONE_CHECK(radices.has_value());
  return *radices;
}

// With 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution, which may be padded.
Array Bluestein(const Array& x, const Spectrum& spectrum) {
  Builder& builder = *x.builder;
  const Index& length = x.shape[x.rank() - 2];
  const Shape radices = PaddedRadices(length + spectrum.bins - 1);
  const Index padded = ElementCount(radices);
  const auto chirp_at = [&](const Expr& place, const Index& part, bool is_inverse) {
    return Cosine(x.type, is_inverse ? place * place : -place * place, length * 2, -part);
  };
  const auto chirp = [&](const Index& count) {
    return builder.Map({count, 2}, [&](const Indices& i) {
      return chirp_at(IndexValue(i[0]), i[1], spectrum.is_inverse);
    });
  };
  // Negative lags wrap around to the end.
  const Array filter = builder.Map({padded, 2}, [&](const Indices& i) {
    const Expr lag = Select(Less(IndexValue(i[0]), IndexValue(spectrum.bins)), IndexValue(i[0]),
                            IndexValue(i[0] - padded));
    return chirp_at(lag, i[1], !spectrum.is_inverse) / IndexAs(x.type, padded);
  });
  const Array signal =
      Pad(Times(x, chirp(length)), {0, 0}, {padded - length, 0}, Constant(x.type, 0));
  const Array response = CooleyTukey(filter, radices, {padded});
  const Array product = Times(CooleyTukey(signal, radices, {padded}), response);
  const Array sums = CooleyTukey(product, radices, {.bins = spectrum.bins, .is_inverse = true});
  return Times(sums, chirp(spectrum.bins), spectrum.parts);
}

}  // namespace

Array Fourier(const Array& x, const Spectrum& spectrum) {
  const int axis = x.rank() - 2;
  const Index& length = x.shape[axis];
  if (length.is_constant()) {
    const std::optional<Shape> radices = Radices(length.value());
    return radices ? CooleyTukey(x, *radices, spectrum) : Bluestein(x, spectrum);
  }
  if (length.range().max <= kLargestRadix) return Pass(x, axis, spectrum);
  if (length.range().min > kLargestRadix) return Bluestein(x, spectrum);
  // One way for short signals and one for long ones. The tensors of the other are empty.
  const Index is_long = Min(Max(length - kLargestRadix, 0), 1);
  const auto if_short = [&](const Index& size) { return Min(size, kLargestRadix) * (1 - is_long); };
  const Array direct = Pass(Slice(x, axis, 0, if_short(length)), axis,
                            {if_short(spectrum.bins), spectrum.parts, spectrum.is_inverse});
  const Array convolved = Bluestein(Slice(x, axis, 0, length * is_long),
                                    {spectrum.bins * is_long, spectrum.parts, spectrum.is_inverse});
  return x.builder->Map(With(direct.shape, axis, spectrum.bins), [&](const Indices& i) {
    return Guard({kLargestRadix - length}, direct(i), convolved(i));
  });
}

}  // namespace hone::onnx
