#include "compiler/gpu/emit/ptx_addressing.h"

#include <algorithm>
#include <numeric>

#include "base/integers.h"
#include "compiler/llvm/arithmetic.h"
#include "compiler/llvm/atoms.h"
#include "llvm/IR/Module.h"
#include "runtime/gpu/driver.h"

namespace hone::gpu {
namespace {

using llvm::Value;

// Variables are numbered from the outside in.
int LastVariableOf(const Atom& atom) {
  int last = atom.kind == Atom::Kind::kVariable ? atom.id : -1;
  for (const Index* side : {&atom.left, &atom.right}) {
    for (const Index::Term& term : side->terms()) last = std::max(last, LastVariableOf(*term.atom));
  }
  return last;
}

}  // namespace

PtxAddressing::PtxAddressing(llvm::IRBuilder<>& builder, const LoopKernel& kernel,
                             llvm::Function& function)
    : builder_(builder), kernel_(kernel), function_(function) {}

Value* PtxAddressing::EmitAtom(const Atom& atom) {
  if (atom.kind == Atom::Kind::kSize) return function_.getArg(kernel_.sizes_argument + 2 + atom.id);
  if (atom.is_leaf()) return variables_.at(atom.id);
  llvm::IntegerType* type = builder_.getIntNTy(FitsInt32(atom) ? 32 : 64);
  Value* a = Emit(atom.left, type);
  Value* b = Emit(atom.right, type);
  return EmitAtomOp(builder_, atom, a, b);
}

Value* PtxAddressing::Emit(const Index& index) {
  llvm::Type* type = builder_.getIntNTy(FitsInt32(index) ? 32 : 64);
  // What a loop does not change comes first, and can leave it.
  std::vector<std::pair<int, size_t>> order;
  for (size_t i = 0; i < index.terms().size(); ++i)
    order.emplace_back(LastVariableOf(*index.terms()[i].atom), i);
  std::ranges::sort(order);
  Value* sum = nullptr;
  for (const auto& [depth, i] : order) {
    const auto& [factor, atom] = index.terms()[i];
    Value* term = builder_.CreateSExtOrTrunc(EmitAtom(*atom), type);
    if (factor != 1) term = builder_.CreateMul(term, llvm::ConstantInt::getSigned(type, factor));
    sum = sum == nullptr ? term : builder_.CreateAdd(sum, term);
  }
  Value* offset = llvm::ConstantInt::getSigned(type, index.offset());
  return sum == nullptr ? offset : index.offset() == 0 ? sum : builder_.CreateAdd(sum, offset);
}

Value* PtxAddressing::Emit(const Index& index, llvm::Type* type) {
  return builder_.CreateSExtOrTrunc(Emit(index), type);
}

llvm::Type* PtxAddressing::MemoryType(DType type) {
  return RegisterType(builder_.getContext(), type == DType::kBool ? DType::kUint8 : type, 1);
}

llvm::Align PtxAddressing::AlignmentOf(int buffer, DType type, const Index& index) const {
  const int64_t widest = kWidestAccess / ByteSize(type);
  int64_t elements =
      std::gcd(kernel_.buffers[buffer].elements.max < widest ? 1 : widest, index.offset());
  for (const Index::Term& term : index.terms()) elements = std::gcd(elements, term.factor);
  return llvm::Align(elements * ByteSize(type));
}

Value* PtxAddressing::Pointer(int buffer, DType type, const Index& index) {
  const LoopBuffer& place = kernel_.buffers[buffer];
  Value* pointer = place.argument == LoopBuffer::kThreadScratch
                       ? static_cast<Value*>(function_.getParent()->getNamedGlobal("tiles"))
                       : function_.getArg(place.argument);
  if (place.byte_offset != 0) pointer = builder_.CreatePtrAdd(pointer, Emit(place.byte_offset));
  for (const Index& part : {index - index.offset(), Index(index.offset())}) {
    if (part != 0) pointer = builder_.CreateGEP(MemoryType(type), pointer, Emit(part));
  }
  return pointer;
}

Value* PtxAddressing::Load(const Instruction& load, Value* predicate, Value* offset) {
  llvm::Type* type = MemoryType(load.type);
  const llvm::Align alignment =
      AlignmentOf(load.slot, load.type, offset == nullptr ? load.index : 1);
  // Loads that must not happen read the spare bytes of the status. Neighbours share that choice.
  const bool is_in_run =
      predicate != nullptr && offset == nullptr &&
      AlignmentOf(load.slot, load.type, load.index - load.index.offset()) == kWidestAccess;
  const int64_t within =
      is_in_run ? FloorMod(load.index.offset(), kWidestAccess / ByteSize(load.type)) : 0;
  Value* pointer = Pointer(load.slot, load.type, load.index - within);
  if (offset != nullptr) pointer = builder_.CreateGEP(type, pointer, offset);
  if (predicate != nullptr) {
    Value* spare =
        builder_.CreatePtrAdd(status(), builder_.getInt64(offsetof(HoneGpuStatus, spare)));
    pointer =
        builder_.CreateConstGEP1_64(type, builder_.CreateSelect(predicate, pointer, spare), within);
  }
  Value* value = builder_.CreateAlignedLoad(type, pointer, alignment);
  return load.type == DType::kBool ? builder_.CreateIsNotNull(value) : value;
}

void PtxAddressing::Store(const Instruction& store, Value* value, Value* offset) {
  llvm::Type* type = MemoryType(store.type);
  Value* pointer = Pointer(store.slot, store.type, store.index);
  if (offset != nullptr) pointer = builder_.CreateGEP(type, pointer, offset);
  builder_.CreateAlignedStore(
      store.type == DType::kBool ? builder_.CreateZExt(value, type) : value, pointer,
      AlignmentOf(store.slot, store.type, offset == nullptr ? store.index : 1));
}

}  // namespace hone::gpu
