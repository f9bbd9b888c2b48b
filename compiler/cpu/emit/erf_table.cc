#include "compiler/cpu/emit/erf_table.h"

#include <vector>

#include "compiler/llvm/floats.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace hone {
namespace {

constexpr double kIntervalsInUnit = 3.87;
constexpr int kDegree = 5;
// Row i serves the x that are nearest to i / kIntervalsInUnit, to 1e-8. It has a centre, and a
// least-squares fit in x - centre, lowest power first. At each centre erf is almost exactly a
// float32, since a rounded constant term would bias a whole interval.
constexpr double kIntervals[16][2 + kDegree] = {
    {0, 0, 1.12837923, -5.87249269e-06, -0.375970244, -0.00148259441, 0.117050938},
    {0.258397877, 0.285209388, 1.05549812, -0.272733569, -0.304854244, 0.129340544, 0.077906616},
    {0.516795993, 0.535135269, 0.863902092, -0.446455032, -0.134152845, 0.182330176, 0.00265592989},
    {0.775193393, 0.727047682, 0.618695199, -0.479605317, 0.0416222364, 0.143172905, -0.0564676486},
    {1.0335921, 0.856182039, 0.387697309, -0.400721967, 0.146884829, 0.0578538179, -0.0674756691},
    {1.29198968, 0.932322681, 0.212576136, -0.274648935, 0.165699467, -0.0149747534, -0.0415913612},
    {1.55038464, 0.971661985, 0.10198696, -0.158121124, 0.129435837, -0.0472232774, -0.00945109036},
    {1.80878747, 0.989472747, 0.0428122953, -0.0774391368, 0.0791104585, -0.045579832,
     0.00918431766},
    {2.0671711, 0.996537924, 0.0157264043, -0.0325090624, 0.0395598039, -0.0300725251,
     0.0129076149},
    {2.325562, 0.998993993, 0.005054601, -0.0117544197, 0.0165394656, -0.015385475, 0.00927993096},
    {2.58421469, 0.999742448, 0.00141959602, -0.00366824307, 0.00584677234, -0.00638902513,
     0.00481441431},
    {2.84332204, 0.999942064, 0.000347865076, -0.000988936401, 0.00175863458, -0.0022003958,
     0.00196620985},
    {3.10433698, 0.999988675, 7.36552538e-05, -0.000228588484, 0.000448372914, -0.000631639676,
     0.000656244811},
    {3.35929298, 0.999997973, 1.41745468e-05, -4.75969355e-05, 0.000101884099, -0.000159018236,
     0.00018145272},
    {3.62370515, 0.999999702, 2.23692359e-06, -8.10076563e-06, 1.87990481e-05, -3.23470267e-05,
     4.25813596e-05},
    {3.8325069, 0.99999994, 4.71450903e-07, -1.80729955e-06, 4.48457149e-06, -7.97933626e-06,
     8.59748616e-06},
};

}  // namespace

llvm::Value* EmitErfByTable(llvm::IRBuilder<>& builder, llvm::Value* x) {
  const Floats floats(builder, x);
  llvm::Value* size = floats.AtMost(floats.Abs(x), 4);
  llvm::Value* row = floats.Bits(floats.MultiplyAdd(size, floats.Number(kIntervalsInUnit),
                                                    floats.Number(floats.rounding_shift())));
  const auto look_up = [&](int column) {
    std::vector<float> values;
    for (const auto& interval : kIntervals) values.push_back(static_cast<float>(interval[column]));
    return builder.CreateIntrinsic(
        llvm::Intrinsic::x86_avx512_permvar_sf_512, {},
        {llvm::ConstantDataVector::get(builder.getContext(), values), row});
  };
  llvm::Value* offset = builder.CreateFSub(size, look_up(0));
  llvm::Value* sum = look_up(1 + kDegree);
  for (int column = kDegree; column > 0; --column)
    sum = floats.MultiplyAdd(sum, offset, look_up(column));
  return floats.CopySign(sum, x);
}

}  // namespace hone
