#include "tests/emulator/machine.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <future>
#include <thread>

namespace hone::emulator {
namespace {

uint64_t Extended(uint64_t bits, Type type) {
  const int unused = 64 - type.bits;
  return type.kind == 's' ? static_cast<int64_t>(bits << unused) >> unused
                          : bits << unused >> unused;
}

template <typename Visit>
void ForEachLane(uint32_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

class Warp {
 public:
  Warp(const Launch& launch, int number, const Allocations& allocations, SharedMemory& shared,
       Counts* counts)
      : kernel_(*launch.kernel),
        first_thread_(number * kWarp),
        allocations_(allocations),
        shared_(shared),
        counts_(counts),
        registers_(kernel_.words) {
    for (const auto& [operand, bits] : kernel_.constants) Fill(operand, bits);
    for (size_t i = 0; i < kernel_.parameters.size(); ++i)
      Fill(kernel_.parameters[i], launch.arguments[i]);
    for (int lane = 0; lane < kWarp; ++lane) Words(kernel_.thread)[lane] = first_thread_ + lane;
  }

  void Start(unsigned block) {
    Fill(kernel_.block, block);
    groups_ = {{0, kAllLanes}};
  }

  // Gives the place after the barrier at which it waits, or 0 once it has ended. The lanes that are
  // furthest behind go first, so those that branched apart meet again.
  size_t RunToBarrier() {
    for (auto group = groups_.begin(); !groups_.empty();) {
      if (group == groups_.end())
        throw Fault("only some threads of a warp reach a barrier or a shuffle");
      auto [place, lanes] = *group;
      if (kernel_.instructions[place].action >= Action::kBarrier && lanes != kAllLanes) {
        ++group;
        continue;
      }
      group = groups_.erase(group);
      const bool has_stopped =
          Advance(place, lanes, group == groups_.end() ? SIZE_MAX : group->first);
      if (has_stopped) return groups_.begin()->first;
      group = groups_.begin();
    }
    if (std::ranges::any_of(copies_, [](const auto& group) { return !group.empty(); })) {
      throw Fault("a thread ends while it copies");
    }
    return 0;
  }

 private:
  struct Copy {
    uint64_t address;
    int thread;
    std::array<char, 16> bytes{};
  };

  uint32_t* Words(const Operand& operand) { return &registers_[operand.place]; }
  uint64_t* Doubles(const Operand& operand) { return reinterpret_cast<uint64_t*>(Words(operand)); }

  void Fill(const Operand& operand, uint64_t bits) {
    if (operand.is_wide) std::fill_n(Doubles(operand), kWarp, bits);
    if (!operand.is_wide) std::fill_n(Words(operand), kWarp, static_cast<uint32_t>(bits));
  }

  void Read(const Operand& operand, Lanes& values) {
    const Type type = operand.type;
    if (operand.is_wide) std::copy_n(Doubles(operand), kWarp, values.begin());
    if (!operand.is_wide) std::copy_n(Words(operand), kWarp, values.begin());
    for (uint64_t& value : values) value = Extended(value, type) + operand.offset;
  }

  Lanes Read(const Operand& operand) {
    Lanes values;
    Read(operand, values);
    return values;
  }

  void Write(const Operand& operand, Lanes& values, uint32_t lanes) {
    const Type type = operand.type;
    for (uint64_t& value : values) value = Extended(value, type);
    const auto write = [&](auto* target) {
      if (lanes == kAllLanes) return void(std::ranges::copy(values, target));
      ForEachLane(lanes, [&](int lane) { target[lane] = values[lane]; });
    };
    operand.is_wide ? write(Doubles(operand)) : write(Words(operand));
  }

  // Runs until a branch, a barrier or this place. Says whether it stopped at a barrier.
  bool Advance(size_t place, uint32_t lanes, size_t end) {
    for (; place < end; ++place) {
      const Instruction& instruction = kernel_.instructions[place];
      if (instruction.action >= Action::kBarrier && lanes != kAllLanes) break;
      uint32_t active = lanes;
      for (int lane = 0; lane < kWarp && instruction.guard.place >= 0; ++lane) {
        if ((Words(instruction.guard)[lane] & 1) == instruction.is_negated) active &= ~(1U << lane);
      }
      if (instruction.action == Action::kBranch || instruction.action == Action::kExit) {
        if (active != 0 && instruction.action == Action::kBranch)
          groups_[instruction.target] |= active;
        if (active != lanes) groups_[place + 1] |= lanes & ~active;
        return false;
      }
      if (instruction.action == Action::kBarrier) {
        groups_[place + 1] = lanes;
        return true;
      }
      try {
        Execute(instruction, active);
      } catch (const Fault& fault) {
        throw Fault(std::string(fault.what()) + ", at " + instruction.text);
      }
    }
    groups_[place] |= lanes;
    return false;
  }

  char* Global(uint64_t address, int size) {
    if ((address & (size - 1)) != 0) throw Fault("a misaligned access");
    if (address < recent_.first || address + size > recent_.first + recent_.second) {
      recent_ = *Holding(allocations_, address, size);
    }
    return reinterpret_cast<char*>(address);
  }

  Lanes AddressesOf(const Operand& operand, bool is_shared, uint32_t lanes, int size) {
    Lanes addresses = Read(operand);
    // A 32-bit register wraps.
    for (uint64_t& address : addresses)
      address = operand.is_wide ? address : static_cast<uint32_t>(address);
    if (counts_ != nullptr)
      is_shared ? counts_->AddShared(addresses, lanes, size)
                : counts_->AddGlobal(addresses, lanes, size);
    return addresses;
  }

  void Load(const Instruction& load, uint32_t lanes) {
    const int each = load.type.bits / 8;
    const int size = each * static_cast<int>(load.results.size());
    const Lanes addresses = AddressesOf(load.sources[0], load.is_shared, lanes, size);
    std::array<const char*, kWarp> sources{};
    ForEachLane(lanes, [&](int lane) {
      sources[lane] = load.is_shared ? shared_.Read(addresses[lane], size, first_thread_ + lane)
                                     : Global(addresses[lane], size);
    });
    for (size_t i = 0; i < load.results.size(); ++i) {
      const Operand& result = load.results[i];
      if (each == 4 && !result.is_wide) {
        uint32_t* words = Words(result);
        ForEachLane(lanes, [&](int lane) { std::memcpy(words + lane, sources[lane] + 4 * i, 4); });
        continue;
      }
      Lanes values{};
      ForEachLane(lanes,
                  [&](int lane) { std::memcpy(&values[lane], sources[lane] + each * i, each); });
      Write(result, values, lanes);
    }
  }

  void Store(const Instruction& store, uint32_t lanes) {
    const int each = store.type.bits / 8;
    const int count = static_cast<int>(store.sources.size()) - 1;
    const Lanes addresses = AddressesOf(store.sources[0], store.is_shared, lanes, each * count);
    std::array<Lanes, 4> values;
    for (int i = 0; i < count; ++i) Read(store.sources[i + 1], values[i]);
    ForEachLane(lanes, [&](int lane) {
      char* target = store.is_shared
                         ? shared_.Write(addresses[lane], each * count, first_thread_ + lane)
                         : Global(addresses[lane], each * count);
      for (int i = 0; i < count; ++i) std::memcpy(target + each * i, &values[i][lane], each);
    });
  }

  void CopyAsync(const Instruction& copy, uint32_t lanes) {
    const Lanes sizes = Read(copy.sources[3]);
    uint32_t reading = 0;
    ForEachLane(lanes, [&](int lane) { reading |= sizes[lane] > 0 ? 1U << lane : 0; });
    const Lanes targets = AddressesOf(copy.sources[0], true, lanes, 16);
    const Lanes sources = AddressesOf(copy.sources[1], false, reading, 16);
    ForEachLane(lanes, [&](int lane) {
      Copy& added = copies_.back().emplace_back(targets[lane], first_thread_ + lane);
      std::memcpy(added.bytes.data(), Global(sources[lane], 16), sizes[lane]);
      shared_.BeginCopy(added.address, 16, added.thread);
    });
  }

  void Await(size_t left_open) {
    for (; copies_.size() - 1 > left_open; copies_.pop_front()) {
      for (const Copy& copy : copies_.front())
        std::ranges::copy(copy.bytes, shared_.LandCopy(copy.address, 16, copy.thread));
    }
  }

  // Eight lanes give the rows of each matrix, and four lanes get the words of each row.
  void LoadMatrices(const Instruction& load) {
    const Lanes rows = AddressesOf(load.sources[0], true, kAllLanes, 16);
    for (int lane = 0; lane < kWarp; ++lane) {
      const char* row = shared_.Read(rows[lane], 16, first_thread_ + lane);
      std::memcpy(Words(load.results[lane / 8]) + lane % 8 * 4, row, 16);
    }
  }

  // The fragments are those of "Matrix Fragments for mma.m16n8k8" and "m16n8k16" in the PTX manual.
  void Mma(const Instruction& mma) {
    const int depth = mma.Has("m16n8k16") ? 16 : 8;
    const bool is_bfloat = mma.Has("bf16");
    const auto element = [&](int source, int lane, int i) {
      const auto half =
          static_cast<uint16_t>(Words(mma.sources[source + i / 2])[lane] >> 16 * (i % 2));
      return is_bfloat ? std::bit_cast<float>(uint32_t{half} << 16)
                       : static_cast<float>(std::bit_cast<_Float16>(half));
    };
    float a[16][16];
    float b[16][8];
    float c[16][8];
    for (int lane = 0; lane < kWarp; ++lane) {
      const int group = lane >> 2;
      const int pair = lane % 4 * 2;
      for (int i = 0; i < depth / 2; ++i) {
        a[i < 2 || (i >= 4 && i < 6) ? group : group + 8][pair + (i & 1) + (i >= 4 ? 8 : 0)] =
            element(0, lane, i);
      }
      for (int i = 0; i < depth / 4; ++i)
        b[pair + (i & 1) + (i >= 2 ? 8 : 0)][group] = element(depth / 4, lane, i);
      for (int i = 0; i < 4; ++i) {
        c[i < 2 ? group : group + 8][pair + (i & 1)] =
            std::bit_cast<float>(Words(mma.sources[depth * 3 / 8 + i])[lane]);
      }
    }
    for (int row = 0; row < 16; ++row) {
      for (int k = 0; k < depth; ++k) {
        for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
      }
    }
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int i = 0; i < 4; ++i)
        Words(mma.results[i])[lane] =
            std::bit_cast<uint32_t>(c[(lane >> 2) + i / 2 * 8][lane % 4 * 2 + (i & 1)]);
    }
  }

  void Fma(const Instruction& fma) {
    const auto floats = [&](const Operand& operand) {
      return reinterpret_cast<float*>(Words(operand));
    };
    const float* a = floats(fma.sources[0]);
    const float* b = floats(fma.sources[1]);
    const float* c = floats(fma.sources[2]);
    std::array<float, kWarp> sums;
    for (int lane = 0; lane < kWarp; ++lane) sums[lane] = std::fma(a[lane], b[lane], c[lane]);
    std::ranges::copy(sums, floats(fma.results[0]));
  }

  void Execute(const Instruction& instruction, uint32_t lanes) {
    std::array<Lanes, 4> in;
    Lanes out;
    switch (instruction.action) {
      case Action::kLoad:
        return Load(instruction, lanes);
      case Action::kStore:
        return Store(instruction, lanes);
      case Action::kCopyAsync:
        return CopyAsync(instruction, lanes);
      case Action::kCommit:
        return void(copies_.emplace_back());
      case Action::kAwait:
        return Await(Read(instruction.sources[0])[0]);
      case Action::kLoadMatrices:
        return LoadMatrices(instruction);
      case Action::kMma:
        return Mma(instruction);
      default:
        if (instruction.action == Action::kFma && lanes == kAllLanes) return Fma(instruction);
    }
    for (size_t i = 0; i < instruction.sources.size(); ++i) Read(instruction.sources[i], in[i]);
    if (instruction.action == Action::kUnpack) {
      const auto bits = static_cast<int>(instruction.type.bits / instruction.results.size());
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        for (int lane = 0; lane < kWarp; ++lane) out[lane] = in[0][lane] >> bits * i;
        Write(instruction.results[i], out, lanes);
      }
      return;
    }
    if (instruction.action == Action::kShuffle) {
      for (int lane = 0; lane < kWarp; ++lane) out[lane] = in[0][(lane ^ in[1][lane]) % kWarp];
    } else if (instruction.action == Action::kExchange) {
      ForEachLane(lanes, [&](int lane) {
        out[lane] = std::atomic_ref(*reinterpret_cast<uint32_t*>(Global(in[0][lane], 4)))
                        .exchange(in[1][lane]);
      });
    } else {
      instruction.arithmetic(out, in.data());
    }
    Write(instruction.results[0], out, lanes);
  }

  const Kernel& kernel_;
  int first_thread_;
  const Allocations& allocations_;
  SharedMemory& shared_;
  Counts* counts_;
  std::vector<uint32_t> registers_;
  std::map<size_t, uint32_t> groups_;        // the lanes at each place
  std::deque<std::vector<Copy>> copies_{1};  // by group; the last is open
  std::pair<uint64_t, uint64_t> recent_;     // an allocation
};

}  // namespace

void Run(const Launch& launch, const Allocations& allocations, bool finds_races, Counts* counts) {
  std::atomic<unsigned> next = 0;
  const auto work = [&] {
    SharedMemory shared(launch.shared_bytes, finds_races);
    std::deque<Warp> warps;
    for (unsigned i = 0; i < launch.threads / kWarp; ++i)
      warps.emplace_back(launch, i, allocations, shared, counts);
    for (unsigned block; (block = next++) < launch.blocks;) {
      shared.Clear();
      for (Warp& warp : warps) warp.Start(block);
      for (size_t barrier = 1; barrier != 0; shared.PassBarrier()) {
        barrier = warps[0].RunToBarrier();
        for (size_t i = 1; i < warps.size(); ++i) {
          if (warps[i].RunToBarrier() != barrier)
            throw Fault("only some warps of a block reach a barrier");
        }
      }
    }
  };
  std::vector<std::future<void>> helpers;
  for (unsigned i = 1;
       i < std::min(std::thread::hardware_concurrency(), launch.blocks / 4) && counts == nullptr;
       ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace hone::emulator
