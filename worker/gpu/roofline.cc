#include "worker/gpu/roofline.h"

#include <algorithm>

namespace hone::gpu {
namespace {

constexpr int kChains = 8;
constexpr int kRounds = 32;
constexpr double kLongEnough = 2e-3;
constexpr int64_t kMostElements = 1 << 25;

// At the first size that takes long enough, or 0 if the kernel does not load.
double ElementsPerSecond(Device& device, const std::function<Expr(const Expr&)>& function) {
  for (int64_t count = kMostElements / 512;; count *= 8) {
    // With a range, all the sizes have the same code, which a driver compiles only once.
    const Shape shape = {Index::Size(0, {1, kMostElements / 4}) * 4};
    const Subgraph map{
        .tensors = {{.shape = shape},
                    MapTensor(shape, function(Load(0, DType::kFloat32, AxesOf(shape))))},
        .sizes = {{0, {1, kMostElements / 4}, count / 4, count / 4}}};
    const auto kernel = device.Load(map, "threads block=256 vector=4");
    if (!kernel.ok()) return 0;
    const DeviceCall call{
        *kernel, {device.Allocate(4 * count, {})}, device.Allocate(4 * count, {})};
    double seconds = INFINITY;
    for (int run = 0; run < 4; ++run)
      seconds = std::min(seconds, device.Time({&call, 1}, 0).total());
    if (seconds > kLongEnough || count == kMostElements)
      return static_cast<double>(count) / seconds;
  }
}

Expr Chains(const Expr& x) {
  Expr sum;
  for (int chain = 0; chain < kChains; ++chain) {
    Expr value = Constant(x.type(), chain + 2);
    for (int round = 0; round < kRounds; ++round) value = Apply(Op::kMultiplyAdd, {value, x, x});
    sum = sum ? sum + value : value;
  }
  return sum;
}

}  // namespace

v1::Roofline MeasureByKernels(Device& device) {
  v1::Roofline roofline;
  roofline.set_flops_per_second(2.0 * kChains * (kRounds + 1) * ElementsPerSecond(device, Chains));
  roofline.set_memory_bytes_per_second(2.0 * sizeof(float) *
                                       ElementsPerSecond(device, std::identity()));
  return roofline;
}

}  // namespace hone::gpu
