#include "compiler/cpu/emit/addressing.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/hash.h"
#include "base/integers.h"
#include "compiler/llvm/arithmetic.h"
#include "compiler/llvm/atoms.h"
#include "llvm/Analysis/VectorUtils.h"

namespace hone {
namespace {

using llvm::Value;

// Weights may lie anywhere in their file.
constexpr llvm::Align kUnaligned{};
constexpr size_t kMostCursors = 6;     // of a loop; more would spill
constexpr int64_t kSafeWindow = 4096;  // elements

Index AtLane(const Index& index, int lane) { return index.Substitute(Indices{lane}); }

// The id of its last variable, or -1. Loops number their variables from the outside in.
int DepthOf(const Atom& atom) {
  if (atom.is_leaf()) return atom.kind == Atom::Kind::kVariable ? atom.id : -1;
  int depth = -1;
  for (const Index* side : {&atom.left, &atom.right}) {
    for (const Index::Term& term : side->terms()) depth = std::max(depth, DepthOf(*term.atom));
  }
  return depth;
}

llvm::SmallVector<int, 16> FirstLanes(int count, int padding = 0) {
  return llvm::createSequentialMask(0, count, padding);
}

}  // namespace

Addressing::Addressing(llvm::IRBuilder<>& builder, const Target& target, const LoopKernel& kernel,
                       const LoopStep& step, Value* buffers, Value* thread_scratch)
    : builder_(builder), target_(target), kernel_(kernel), bases_(kernel.buffers.size()) {
  const auto argument = [&](int number) {
    return builder.CreateLoad(builder.getPtrTy(),
                              builder.CreateConstGEP1_64(builder.getPtrTy(), buffers, number));
  };
  for (const int id : kernel.sizes) {
    llvm::Type* integer = builder.getInt64Ty();
    sizes_[id] = builder.CreateLoad(
        integer, builder.CreateConstGEP1_64(integer, argument(kernel.sizes_argument), id));
  }
  if (!kernel.sizes.empty()) discarded_ = builder.CreateAlloca(builder.getInt64Ty());
  for (const Instruction& instruction : step.instructions) {
    const Action action = instruction.action;
    const bool uses_buffer = action == Action::kLoad || action == Action::kStore ||
                             action == Action::kPrefetch || action == Action::kSort;
    if (!uses_buffer || bases_[instruction.slot] != nullptr) continue;
    const LoopBuffer& buffer = kernel.buffers[instruction.slot];
    Value* base =
        buffer.argument == LoopBuffer::kThreadScratch ? thread_scratch : argument(buffer.argument);
    bases_[instruction.slot] = builder.CreatePtrAdd(base, Emit(buffer.byte_offset));
  }
}

void Addressing::EnterLoop(int variable, llvm::PHINode* counter) {
  scopes_.push_back({defined_.size(), variable, counter});
}

void Addressing::LeaveLoop() {
  for (const Cursor& cursor : scopes_.back().cursors) {
    Value* next = builder_.CreatePtrAdd(cursor.pointer, builder_.getInt64(cursor.stride_bytes));
    cursor.pointer->addIncoming(next, builder_.GetInsertBlock());
  }
  for (; defined_.size() > scopes_.back().defined_outside; defined_.pop_back()) {
    pointers_.erase(defined_.back());
  }
  scopes_.pop_back();
}

Value* Addressing::EmitAtom(const Atom& atom, int lanes) {
  if (atom.kind == Atom::Kind::kSize) return sizes_.at(atom.id);
  if (atom.is_leaf()) {
    if (atom.id != kLaneVariable) return variables_.at(atom.id);
    std::vector<uint64_t> numbers(lanes);
    std::iota(numbers.begin(), numbers.end(), 0);
    return llvm::ConstantDataVector::get(builder_.getContext(), numbers);
  }
  if (!atom.left.Uses(kLaneVariable) && !atom.right.Uses(kLaneVariable)) lanes = 1;
  Value* a = Broadcast(builder_, Emit(atom.left, lanes), lanes);
  Value* b = Broadcast(builder_, Emit(atom.right, lanes), lanes);
  return EmitAtomOp(builder_, atom, a, b);
}

Value* Addressing::Emit(const Index& index, int lanes) {
  if (!index.Uses(kLaneVariable)) lanes = 1;
  const auto constant = [&](int64_t value) {
    return Broadcast(builder_, builder_.getInt64(value), lanes);
  };
  Value* sum = nullptr;
  for (const auto& [factor, atom] : index.terms()) {
    Value* term = Broadcast(builder_, EmitAtom(*atom, lanes), lanes);
    if (factor != 1) term = builder_.CreateMul(term, constant(factor));
    sum = sum == nullptr ? term : builder_.CreateAdd(sum, term);
  }
  if (sum == nullptr) return constant(index.offset());
  return index.offset() == 0 ? sum : builder_.CreateAdd(sum, constant(index.offset()));
}

llvm::Type* Addressing::MemoryType(DType type, int lanes) {
  return RegisterType(builder_.getContext(), type == DType::kBool ? DType::kUint8 : type, lanes);
}

// The terms of outer loops come first, so that their sum can leave the inner ones.
Value* Addressing::SumUp(int buffer, DType type, const Index& moving) {
  std::map<int, Index> by_depth;
  for (const auto& [factor, atom] : moving.terms()) {
    Index& part = by_depth[DepthOf(*atom)];
    part = part + Index::Of(atom) * factor;
  }
  Value* pointer = bases_[buffer];
  for (const auto& [depth, part] : by_depth) {
    pointer = builder_.CreateGEP(MemoryType(type, 1), pointer, Emit(part));
  }
  return pointer;
}

Value* Addressing::CursorAt(int buffer, DType type, const Index& moving, uint64_t key) {
  const auto loop = std::ranges::find_if(scopes_, &Scope::counter);
  if (loop == scopes_.end()) return nullptr;
  const auto known = std::ranges::find(loop->cursors, key, &Cursor::key);
  if (known != loop->cursors.end()) return known->pointer;
  const int64_t stride = moving.FactorOf(loop->variable);
  const auto is_known_before_pass = [&](const Index::Term& term) {
    return DepthOf(*term.atom) < loop->variable + (term.atom->is_leaf() ? 1 : 0);
  };
  if (stride == 0 || loop->cursors.size() == kMostCursors ||
      !std::ranges::all_of(moving.terms(), is_known_before_pass)) {
    return nullptr;
  }
  const llvm::IRBuilderBase::InsertPointGuard guard(builder_);
  llvm::BasicBlock* before = loop->counter->getIncomingBlock(0);
  builder_.SetInsertPoint(before->getTerminator());
  Bind(loop->variable, loop->counter->getIncomingValue(0));
  Value* start = SumUp(buffer, type, moving);
  Bind(loop->variable, loop->counter);
  builder_.SetInsertPoint(loop->counter);
  llvm::PHINode* pointer = builder_.CreatePHI(builder_.getPtrTy(), 2);
  pointer->addIncoming(start, before);
  loop->cursors.push_back({key, pointer, stride * ByteSize(type)});
  return pointer;
}

// The constant comes last, so that a register tile's accesses share one base.
Value* Addressing::Pointer(int buffer, DType type, const Index& index) {
  const Index moving = index - index.offset();
  const uint64_t key = MixHash(moving.hash(), buffer);
  Value*& base = pointers_[key];
  if (base == nullptr) {
    defined_.push_back(key);
    base = CursorAt(buffer, type, moving, key);
    if (base == nullptr) base = SumUp(buffer, type, moving);
  }
  if (index.offset() == 0) return base;
  return builder_.CreateGEP(MemoryType(type, 1), base, builder_.getInt64(index.offset()));
}

// Nearby loads under one predicate share one select between the real and the safe pointer.
Value* Addressing::SafePointer(const Instruction& load, Value* predicate) {
  const Index index = AtLane(load.index, 0);
  const int64_t room = kernel_.buffers[load.slot].elements.min - load.active + 1;
  const int64_t within = FloorMod(index.offset(), std::min(room, kSafeWindow));
  const Index start = index - within;
  const uint64_t key = MixHash(MixHash(start.hash(), load.slot), -1 - load.predicate);
  if (!pointers_.contains(key)) {
    Value* wanted = Pointer(load.slot, load.type, start);
    pointers_[key] = builder_.CreateSelect(predicate, wanted, bases_[load.slot]);
    defined_.push_back(key);
  }
  return builder_.CreateGEP(MemoryType(load.type, 1), pointers_[key], builder_.getInt64(within));
}

Value* Addressing::Mask(const Instruction& access, Value* predicate) {
  if (predicate != nullptr) predicate = Broadcast(builder_, predicate, access.lanes);
  if (access.active == access.lanes) return predicate;
  std::vector<llvm::Constant*> bits;
  bits.reserve(access.lanes);
  for (int lane = 0; lane < access.lanes; ++lane) {
    bits.push_back(builder_.getInt1(lane < access.active));
  }
  Value* active = llvm::ConstantVector::get(bits);
  return predicate == nullptr ? active : builder_.CreateAnd(predicate, active);
}

Value* Addressing::Load(const Instruction& load, Value* predicate, Value* offset) {
  Value* stored = LoadStored(load, predicate, offset);
  return load.type == DType::kBool ? builder_.CreateIsNotNull(stored) : stored;
}

Value* Addressing::LoadStored(const Instruction& load, Value* predicate, Value* offset) {
  llvm::Type* element = MemoryType(load.type, 1);
  llvm::Type* type = MemoryType(load.type, load.lanes);
  if (kernel_.buffers[load.slot].elements.max == 0) return llvm::Constant::getNullValue(type);
  const bool linear = load.index.IsLinearIn(kLaneVariable) &&
                      (offset == nullptr || !offset->getType()->isVectorTy());
  const auto pointer_at = [&](int lane) {
    Value* pointer = Pointer(load.slot, load.type, AtLane(load.index, lane));
    return offset == nullptr ? pointer : builder_.CreateGEP(element, pointer, offset);
  };
  if (load.lanes > 1 && linear && load.index.FactorOf(kLaneVariable) == 1) {
    return LoadContiguous(load, pointer_at(0), predicate);
  }
  if (predicate == nullptr && offset == nullptr) {
    if (Value* shuffled = LoadShuffled(load)) return shuffled;
  }
  // Lane by lane. A load that must not happen reads the first element in its place.
  Value* offsets = offset;
  const auto of_lane = [&](Value* value, int lane) {
    const bool is_vector = value != nullptr && value->getType()->isVectorTy();
    return is_vector ? builder_.CreateExtractElement(value, lane) : value;
  };
  Value* result = llvm::Constant::getNullValue(type);
  for (int lane = 0; lane < load.active; ++lane) {
    offset = of_lane(offsets, lane);
    Value* pointer = pointer_at(lane);
    if (predicate != nullptr) {
      pointer = builder_.CreateSelect(of_lane(predicate, lane), pointer, bases_[load.slot]);
    }
    Value* value = builder_.CreateAlignedLoad(element, pointer, kUnaligned);
    result = load.lanes == 1 ? value : builder_.CreateInsertElement(result, value, lane);
  }
  return result;
}

Value* Addressing::LoadShuffled(const Instruction& load) {
  if (load.lanes == 1 || !load.index.IsLinearIn(kLaneVariable)) return nullptr;
  const int64_t stride = load.index.FactorOf(kLaneVariable);
  const int64_t span = (load.active - 1) * std::abs(stride) + 1;
  if (std::abs(stride) > kMaxShuffledStride || span < load.lanes) return nullptr;
  const Index lowest = AtLane(load.index, stride < 0 ? load.active - 1 : 0);
  Value* result = llvm::Constant::getNullValue(MemoryType(load.type, load.lanes));
  for (int64_t done = 0; done < span; done += load.lanes) {
    // The last vector overlaps the one before, so as not to read past the last element.
    const int64_t start = std::min(done, span - load.lanes);
    llvm::SmallVector<int, 16> picks = FirstLanes(load.lanes);
    for (int lane = 0; lane < load.active; ++lane) {
      const int64_t at = lane * stride + (stride < 0 ? span - 1 : 0) - start;
      if (at >= 0 && at < load.lanes) picks[lane] = load.lanes + static_cast<int>(at);
    }
    Value* part = builder_.CreateAlignedLoad(
        result->getType(), Pointer(load.slot, load.type, lowest + start), kUnaligned);
    result = builder_.CreateShuffleVector(result, part, picks);
  }
  return result;
}

Value* Addressing::LoadContiguous(const Instruction& load, Value* pointer, Value* predicate) {
  llvm::Type* type = MemoryType(load.type, load.lanes);
  Value* zeros = llvm::Constant::getNullValue(type);
  if (predicate != nullptr && !predicate->getType()->isVectorTy() &&
      kernel_.buffers[load.slot].elements.min >= load.active) {
    pointer = load.offset == kNoValue
                  ? SafePointer(load, predicate)
                  : builder_.CreateSelect(predicate, pointer, bases_[load.slot]);
    predicate = nullptr;
  }
  if (predicate == nullptr && load.active == load.lanes) {
    // LLVM would otherwise issue it with its neighbours, before a register is free.
    return builder_.CreateAlignedLoad(type, pointer, kUnaligned, /*isVolatile=*/load.in_place);
  }
  if (predicate != nullptr || (target_.has_masked_memory && ByteSize(load.type) >= 4)) {
    return builder_.CreateMaskedLoad(type, pointer, kUnaligned, Mask(load, predicate), zeros);
  }
  auto* narrow = llvm::FixedVectorType::get(type->getScalarType(), load.active);
  llvm::SmallVector<int, 16> picks = FirstLanes(load.active);
  picks.resize(load.lanes, load.active);
  return builder_.CreateShuffleVector(builder_.CreateAlignedLoad(narrow, pointer, kUnaligned),
                                      llvm::Constant::getNullValue(narrow), picks);
}

void Addressing::Store(const Instruction& store, Value* value, Value* predicate, Value* offset) {
  value = Broadcast(builder_, value, store.lanes);
  if (store.type == DType::kBool) {
    value = builder_.CreateZExt(value, MemoryType(store.type, store.lanes));
  }
  const bool contiguous =
      store.index.IsLinearIn(kLaneVariable) && store.index.FactorOf(kLaneVariable) == 1;
  if (!contiguous && store.lanes > 1) {
    for (int lane = 0; lane < store.active; ++lane) {
      Value* element = builder_.CreateExtractElement(value, lane);
      Value* pointer = Pointer(store.slot, store.type, AtLane(store.index, lane));
      if (predicate != nullptr) {
        pointer = builder_.CreateSelect(builder_.CreateExtractElement(predicate, lane), pointer,
                                        discarded_);
      }
      builder_.CreateAlignedStore(element, pointer, kUnaligned);
    }
    return;
  }
  Value* pointer = Pointer(store.slot, store.type, AtLane(store.index, 0));
  if (offset != nullptr) pointer = builder_.CreateGEP(MemoryType(store.type, 1), pointer, offset);
  if (store.active < store.lanes || predicate != nullptr) {
    // Before AVX-512, a masked store is slower than a few narrow ones.
    if (predicate != nullptr || (target_.has_masked_memory && target_.vector_bytes == 64)) {
      builder_.CreateMaskedStore(value, pointer, kUnaligned, Mask(store, predicate));
      return;
    }
    value = builder_.CreateShuffleVector(value, FirstLanes(store.active));
  }
  builder_.CreateAlignedStore(value, pointer, kUnaligned);
}

std::array<Value*, kTransposedRows> Addressing::LoadTransposed(const Instruction& load) {
  static_assert(kTransposedRows == 4);
  // Each group of four lanes holds one 4 x 4 block, so no shuffle has to cross groups.
  std::array<Value*, 4> rows{};
  for (int row = 0; row < 4; ++row) {
    llvm::SmallVector<Value*, 4> parts;
    for (int lane = row; lane < load.lanes; lane += 4) {
      parts.push_back(builder_.CreateAlignedLoad(
          MemoryType(load.type, 4), Pointer(load.slot, load.type, AtLane(load.index, lane)),
          kUnaligned));
    }
    rows[row] = parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder_, parts);
  }
  const auto interleave = [&](Value* a, Value* b, int half) {
    llvm::SmallVector<int, 16> picks;
    for (int lane = 0; lane < load.lanes; ++lane) {
      picks.push_back(lane / 4 * 4 + half * 2 + lane % 4 / 2 + lane % 2 * load.lanes);
    }
    return builder_.CreateShuffleVector(a, b, picks);
  };
  for (int round = 0; round < 2; ++round) {
    rows = {interleave(rows[0], rows[2], 0), interleave(rows[0], rows[2], 1),
            interleave(rows[1], rows[3], 0), interleave(rows[1], rows[3], 1)};
  }
  return rows;
}

}  // namespace hone
