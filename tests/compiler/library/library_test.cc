#include "compiler/library/library.h"
#include "tests/compiler/support/graphs.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <thread>

#include "base/file.h"
#include "base/temporaries.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/build_library.h"
#include "runtime/hone_model.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr int64_t kTokens = 5;
constexpr int64_t kVocabulary = 10;
constexpr int64_t kWidth = 96;

// Small whole numbers, so that every order of summing gives the same bits.
float WeightAt(int64_t position, int seed) { return static_cast<float>((position + seed) % 7 - 3); }

TensorId AddWeights(Graph& graph, int64_t rows, int seed) {
  std::vector<float> values(rows * kWidth);
  for (int i = 0; i < values.size(); ++i) values[i] = WeightAt(i, seed);
  return AddConstant(graph, DType::kFloat32, {rows, kWidth},
                     Bytes::Copy(values.data(), values.size() * sizeof(float)));
}

// An embedding and then matrix products, each with the weights of its seed.
Model Encoder(const std::vector<int>& seeds, const Target& target) {
  Graph graph;
  const TensorId ids = AddInput(graph, "token ids", DType::kInt64, {kTokens});
  graph.inputs[0].dim_names = {"length"};
  const TensorId table = AddWeights(graph, kVocabulary, 0);
  TensorId state = graph.AddMap({kTokens, kWidth}, [&](const Indices& at) {
    return Gather(table, DType::kFloat32, {0, at[1]}, {0},
                  {CheckIndex(graph.At(ids, {at[0]}), kVocabulary)});
  });
  for (const int seed : seeds) {
    const TensorId weights = AddWeights(graph, kWidth, seed);
    state = AddReduce(graph, {kTokens, kWidth}, {kWidth}, Reducer::kSum,
                      [&](const Indices& at, const Indices& inner) {
                        return graph.At(state, {at[0], inner[0]}) *
                               graph.At(weights, {inner[0], at[1]});
                      });
  }
  graph.outputs.push_back({"state */", state, {"length", ""}});
  Model model = *PlanModel(std::move(graph));
  for (v1::Plan::Task& task : *model.plan.mutable_tasks()) {
    task.set_schedule(ToText(ScheduleSpace(*ParseSubgraph(task.subgraph()), target, 2).Default()));
  }
  return model;
}

std::vector<float> Expected(const std::array<int64_t, kTokens>& ids, int seed) {
  std::vector<float> state(kTokens * kWidth);
  for (int64_t i = 0; i < state.size(); ++i) {
    for (int64_t k = 0; k < kWidth; ++k) {
      state[i] +=
          WeightAt(ids[i / kWidth] * kWidth + k, 0) * WeightAt(k * kWidth + i % kWidth, seed);
    }
  }
  return state;
}

int ThreadCount() { return std::distance(fs::directory_iterator("/proc/self/task"), {}); }

class Built : public testing::Test {
 protected:
  fs::path Build(const std::string& name, const std::vector<int>& seeds = {1},
                 const char* target_name = "host") {
    const Target target = *ResolveTarget(target_name);
    fs::path path = folder_.path() / name;
    EXPECT_EQ(BuildLibrary(Encoder(seeds, target), {.target = target, .threads = 2}, path),
              absl::OkStatus());
    return path;
  }

  std::array<int64_t, kTokens> ids_ = {3, 0, 9, 3, 7};

 private:
  ScratchFolder folder_ = *ScratchFolder::Create();
};

TEST_F(Built, EqualArgumentsGiveEqualBytes) {
  EXPECT_EQ(MapFile(Build("a/net.so"))->view(), MapFile(Build("b/net.so"))->view());
}

TEST_F(Built, HoldsEqualWeightsOnceAndOnlyInTheirPackedForm) {
  const auto weight_bytes = [&](const std::vector<int>& seeds) {
    const std::string info = DescribeLibrary(Build("net.so", seeds))->info;
    return std::stol(info.substr(info.find("\"weight_bytes\":") + 15));
  };
  constexpr int64_t kMatrixBytes = kWidth * kWidth * sizeof(float);
  const int64_t distinct = weight_bytes({1, 2, 3, 4});
  EXPECT_LT(distinct, 6 * kMatrixBytes);
  EXPECT_LE(weight_bytes({1, 2, 2, 4}), distinct - kMatrixBytes);
}

TEST_F(Built, OpensTheNewContentsOfAReplacedFile) {
  const std::vector inputs = {Bytes::Copy(ids_.data(), sizeof ids_)};
  std::vector<Library> libraries;
  for (const int seed : {1, 2}) {
    Library& library = libraries.emplace_back(*Library::Open(Build("net.so", {seed})));
    const std::vector<float> expected = Expected(ids_, seed);
    EXPECT_EQ(library.Run(inputs)->at(0).view(),
              Bytes::Copy(expected.data(), expected.size() * sizeof(float)).view());
  }
}

TEST_F(Built, DescribesButDoesNotOpenAnotherArchitecture) {
  const bool on_x86 = ResolveTarget("host")->architecture == Architecture::kX86;
  const fs::path path = Build("net.so", {1}, on_x86 ? "aarch64" : "x86-64-v2");
  EXPECT_EQ(DescribeLibrary(path)->inputs.at(0).name, "token ids");
  EXPECT_THAT(Library::Open(path).status().ToString(), HasSubstr("another architecture"));
}

TEST_F(Built, RefusesATruncatedLibraryAndAForeignOne) {
  const fs::path path = Build("net.so");
  fs::resize_file(path, fs::file_size(path) / 2);
  EXPECT_THAT(Library::Open(path).status().ToString(), HasSubstr("only part of one"));
  EXPECT_THAT(Library::Open("/proc/self/exe").status().ToString(), HasSubstr("that Hone built"));
}

TEST(Targets, HaveTheRegistersAndExtensionsOfTheirLevel) {
  EXPECT_EQ(ResolveTarget("x86-64-v2")->llvm_features,
            "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt");
  EXPECT_EQ(ResolveTarget("x86-64-v3")->vector_bytes, 32);
  for (const char* name : {"x86-64-v4", "skylake-avx512", "znver4"}) {
    EXPECT_EQ(ResolveTarget(name)->vector_bytes, 64) << name;
    EXPECT_EQ(ResolveTarget(name)->vector_registers, 32) << name;
  }
  EXPECT_EQ(ResolveTarget("neoverse-n1")->architecture, Architecture::kAarch64);
  EXPECT_TRUE(absl::IsInvalidArgument(ResolveTarget("i386").status()));
}

TEST(LibraryOutput, NamesAreMadeValidOrRefused) {
  EXPECT_EQ(DefaultLibraryName("out/3d-net.v2.so"), "_3d_net_v2");
  EXPECT_THAT(CheckLibraryOutput("net.so", "my net").ToString(), HasSubstr("--name my_net"));
  EXPECT_THAT(CheckLibraryOutput("/dev/null/net.so", "").ToString(), HasSubstr("not a folder"));
  EXPECT_FALSE(CheckLibraryOutput("net.h", "").ok());
  EXPECT_FALSE(CheckLibraryOutput("out/", "").ok());
}

class CInterface : public Built {
 protected:
  void SetUp() override {
    const fs::path path = Build("net.so");
    threads_before_ = ThreadCount();
    handle_ = dlopen(path.c_str(), RTLD_NOW);
    ASSERT_NE(handle_, nullptr);
    model_ = reinterpret_cast<decltype(&hone_model)>(dlsym(handle_, "net_model"))();
    ASSERT_EQ(ThreadCount(), threads_before_) << "loading must start no thread";
    const HoneOptions options{.struct_size = sizeof options, .threads = 3};
    ASSERT_EQ(model_->create(&options, &context_), HONE_OK);
  }

  void TearDown() override {
    model_->destroy(context_);
    dlclose(handle_);
  }

  int Run(HoneContext* context, const void* input, void* output) const {
    return model_->run(context, &input, &output);
  }
  int Run() { return Run(context_, ids_.data(), output_.data()); }
  std::string Error() const { return model_->last_error(context_); }

  int threads_before_ = 0;
  void* handle_ = nullptr;
  const HoneModel* model_ = nullptr;
  HoneContext* context_ = nullptr;
  std::vector<float> output_ = std::vector<float>(kTokens * kWidth);
};

TEST_F(CInterface, DescribesItsTensors) {
  EXPECT_EQ(dlsym(handle_, "hone_model"), dlsym(handle_, "net_model"));
  EXPECT_EQ(model_->abi_version, 1);
  EXPECT_EQ(model_->struct_size, sizeof(HoneModel));
  ASSERT_EQ(model_->num_inputs, 1);
  ASSERT_EQ(model_->num_outputs, 1);
  EXPECT_STREQ(model_->inputs[0].name, "token ids");
  EXPECT_EQ(model_->inputs[0].dtype, 7);
  EXPECT_STREQ(model_->outputs[0].name, "state */");
  ASSERT_EQ(model_->outputs[0].rank, 2);
  EXPECT_STREQ(model_->outputs[0].dim_names[0], "length");
  EXPECT_STREQ(model_->outputs[0].dim_names[1], "");
  EXPECT_EQ(model_->output_shape(context_, 0)[1], kWidth);
  EXPECT_EQ(model_->output_shape(context_, 1), nullptr);
  EXPECT_EQ(ThreadCount(), threads_before_ + 2);
}

TEST_F(CInterface, TakesBuffersThatAreAlignedOnlyToTheirElements) {
  std::vector<float> shifted(output_.size() + 2, -1);
  ASSERT_EQ(Run(context_, ids_.data(), &shifted[1]), HONE_OK);
  EXPECT_EQ(std::vector(shifted.begin() + 1, shifted.end() - 1), Expected(ids_, 1));
  EXPECT_EQ(shifted.front(), -1);
  EXPECT_EQ(shifted.back(), -1);
}

TEST_F(CInterface, NamesABadTokenAndThenWorksAgain) {
  ids_[2] = 10;
  ASSERT_EQ(Run(), HONE_BAD_INDEX);
  EXPECT_THAT(Error(),
              HasSubstr("\"token ids\" holds the index 10, outside the valid range [-10, 9]"));
  ids_[2] = 9;
  ASSERT_EQ(Run(), HONE_OK);
  EXPECT_EQ(output_, Expected(ids_, 1));
}

TEST_F(CInterface, NamesAWrongShape) {
  int64_t length = kTokens;
  const int64_t* shapes[] = {&length};
  EXPECT_EQ(model_->set_shapes(context_, shapes), HONE_OK);
  length = 6;
  EXPECT_EQ(model_->set_shapes(context_, shapes), HONE_BAD_SHAPE);
  EXPECT_THAT(Error(), HasSubstr("\"token ids\" has size 6 on axis 0"));
}

TEST_F(CInterface, RefusesBadArguments) {
  EXPECT_EQ(Run(nullptr, ids_.data(), output_.data()), HONE_BAD_ARGUMENT);
  EXPECT_EQ(model_->run(context_, nullptr, nullptr), HONE_BAD_ARGUMENT);
  EXPECT_EQ(Run(context_, nullptr, output_.data()), HONE_BAD_ARGUMENT);
  EXPECT_THAT(Error(), HasSubstr("\"token ids\" is NULL"));
  EXPECT_EQ(Run(context_, output_.data(), output_.data()), HONE_BAD_ARGUMENT);
  EXPECT_THAT(Error(), HasSubstr("overlaps"));
  const HoneOptions options{.struct_size = sizeof options, .threads = -1};
  HoneContext* other = context_;
  EXPECT_EQ(model_->create(&options, &other), HONE_BAD_ARGUMENT);
  EXPECT_EQ(other, nullptr);
  EXPECT_THAT(model_->last_error(nullptr), HasSubstr("options.threads"));
}

TEST_F(CInterface, RestoresTheCallersFloatingPointMode) {
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(Run(), HONE_OK);
  const volatile float smallest_normal = 0x1p-126F;
  const volatile float one = 1;
  EXPECT_GT(smallest_normal / 2, 0);
  EXPECT_GT(one + smallest_normal, 1);
  std::fesetround(FE_TONEAREST);
}

TEST_F(CInterface, ProfilesEachSubgraph) {
  std::vector<double> seconds(8, -1);
  const void* input = ids_.data();
  void* output = output_.data();
  ASSERT_EQ(model_->profile(context_, &input, &output, seconds.data()), HONE_OK);
  EXPECT_GT(seconds.front(), 0);
  EXPECT_EQ(seconds.back(), -1);
  EXPECT_EQ(output_, Expected(ids_, 1));
}

TEST_F(CInterface, ContextsRunTogetherAndOneEnteredTwiceIsBusy) {
  HoneContext* second = nullptr;
  ASSERT_EQ(model_->create(nullptr, &second), HONE_OK);
  const std::vector<float> expected = Expected(ids_, 1);
  std::atomic<bool> was_busy = false;
  std::vector<std::jthread> callers;
  for (HoneContext* context : {context_, context_, second}) {
    callers.emplace_back([&, context] {
      do {
        std::vector<float> output(expected.size());
        const int code = Run(context, ids_.data(), output.data());
        if (code == HONE_BUSY && context == context_)
          was_busy = true;
        else
          ASSERT_EQ(output, expected);
      } while (!was_busy);
    });
  }
  callers.clear();
  model_->destroy(second);
}

TEST_F(CInterface, RunsAndIsDestroyedAfterAFork) {
  ASSERT_EQ(Run(), HONE_OK);
  ids_[0] = 1;
  const pid_t child = fork();
  if (child == 0) {
    const bool right = Run() == HONE_OK && output_ == Expected(ids_, 1);
    model_->destroy(context_);
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace hone
