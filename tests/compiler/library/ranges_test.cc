// Libraries that take a range of shapes.

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "base/temporaries.h"
#include "compiler/cpu/lower/lower.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/build_library.h"
#include "compiler/library/library.h"
#include "runtime/hone_model.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/graphs.h"
#include "tests/compiler/support/network.h"

namespace hone {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Shapes = std::vector<std::vector<int64_t>>;

constexpr int64_t kWidth = 96;

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// Appends new rows to past ones, of which there must be an even number, and runs two layers.
class Ranges : public testing::Test {
 protected:
  Ranges() {
    const Index past = net_.Size({0, 200}, 6);
    const Index fresh = net_.Size({1, 9}, 1);
    const TensorId earlier = net_.Input({past, kWidth});
    const TensorId added = net_.Input({fresh, kWidth});
    const TensorId scaled = net_.Binary(Op::kMul, added, net_.Input({fresh, 1}));
    net_.graph().Require(-(past % 2), "the past must be even");
    const TensorId rows = net_.Concat(earlier, scaled, 0);
    const TensorId hidden = net_.Relu(net_.MatMul(rows, net_.Weight({kWidth, kWidth})));
    graph_ = net_.Finish({net_.MatMul(hidden, net_.Weight({kWidth, 2 * kWidth}))});
  }

  Library Build(const Graph& graph) {
    const Target target = *ResolveTarget("host");
    Model model = PlanModel(graph).value();
    for (v1::Plan::Task& task : *model.plan.mutable_tasks()) {
      const ScheduleSpace space(*ParseSubgraph(task.subgraph()), target, 2);
      task.set_schedule(ToText(space.Sample(random_)));
    }
    plan_ = model.plan;
    EXPECT_EQ(BuildLibrary(model, {.target = target, .threads = 2}, path()), absl::OkStatus());
    return Library::Open(path()).value();
  }

  std::filesystem::path path() const { return folder_.path() / "net.so"; }

  static Shapes ShapesAt(int64_t past, int64_t fresh) {
    return {{past, kWidth}, {fresh, kWidth}, {fresh, 1}};
  }

  Network net_{1};
  Graph graph_;
  v1::Plan plan_;

 private:
  std::mt19937_64 random_;
  ScratchFolder folder_ = *ScratchFolder::Create();
};

TEST_F(Ranges, RunsEachShapeAtItsExactSize) {
  Library library = Build(graph_);
  EXPECT_THAT(library.outputs()[0].shape, ElementsAre(-1, 2 * kWidth));
  EXPECT_EQ(library.description().ranges.at("size0").max, 200);
  for (const std::vector<int64_t>& sizes : Shapes{{0, 1}, {200, 9}, {6, 1}, {0, 7}, {34, 3}}) {
    ASSERT_EQ(library.SetShapes(ShapesAt(sizes[0], sizes[1])), absl::OkStatus());
    EXPECT_THAT(library.outputs()[0].shape, ElementsAre(sizes[0] + sizes[1], 2 * kWidth));
    const std::vector<Bytes> inputs = net_.inputs(sizes);
    EXPECT_LT(
        ScaledError(library.Run(inputs)->at(0), Interpret(Specialize(graph_, sizes), inputs)[0]),
        1e-4);
  }
}

TEST_F(Ranges, SaysWhatIsWrongWithAShapeAndRunsNothing) {
  Library library = Build(graph_);
  const auto refusal = [&](const Shapes& shapes) { return library.SetShapes(shapes).ToString(); };
  const std::vector<Bytes> inputs = net_.inputs(std::vector<int64_t>{2, 1});
  ASSERT_EQ(refusal(ShapesAt(2, 1)), "OK");
  EXPECT_THAT(refusal(ShapesAt(2, 10)),
              HasSubstr("\"x2\" has size 10 on axis 0; the library takes size1 from 1 to 9"));
  EXPECT_THAT(refusal({{2, kWidth}, {3, kWidth}, {4, 1}}),
              HasSubstr("\"x3\" has size 4 on axis 0; size1 is 3 on axis 0 of input \"x2\""));
  EXPECT_THAT(refusal({{2, 5}, {3, kWidth}, {3, 1}}), HasSubstr("the library takes only 96"));
  EXPECT_THAT(refusal(ShapesAt(3, 1)), testing::EndsWith("must be even; this run has size0=3"));
  EXPECT_THAT(library.Run(inputs).status().ToString(), HasSubstr("call set_shapes"));
}

TEST_F(Ranges, TakesAnOutputsShapeAsThatOfTheNextInput) {
  Network net(3);
  const TensorId past = net.Input({net.Size({0, 9}, 2), 4});
  Build(net.Finish({net.Concat(past, net.Weight({1, 4}), 0)}));
  const std::shared_ptr<void> handle(dlopen(path().c_str(), RTLD_NOW), dlclose);
  const HoneModel* model =
      reinterpret_cast<decltype(&hone_model)>(dlsym(handle.get(), "hone_model"))();
  HoneContext* context = nullptr;
  ASSERT_EQ(model->create(nullptr, &context), HONE_OK);
  const int64_t empty[] = {0, 4};
  const int64_t* shape = empty;
  for (int64_t length = 1; length < 4; ++length) {
    EXPECT_EQ(model->set_shapes(context, &shape), HONE_OK) << model->last_error(context);
    shape = model->output_shape(context, 0);
    EXPECT_EQ(shape[0], length);
  }
  model->destroy(context);
}

TEST_F(Ranges, AnEmptySumIsZeroWhateverItsScale) {
  Network net(4);
  const Index terms = net.Size({0, 1}, 1);
  const TensorId scale = net.graph().AddMap({1, 1}, [&, x = net.Input({1, 1})](const Indices& at) {
    return net.graph().At(x, at) / Constant(DType::kFloat32, 0);
  });
  const TensorId scaled = net.Binary(Op::kMul, net.Input({3, terms}), scale);
  Library library = Build(net.Finish({net.MatMul(scaled, net.Input({terms, 5})), scale}));
  ASSERT_EQ(library.SetShapes(Shapes{{1, 1}, {3, 0}, {0, 5}}), absl::OkStatus());
  EXPECT_EQ(library.Run(net.inputs(std::vector<int64_t>{0}))->at(0).view(), std::string(60, '\0'));
}

TEST_F(Ranges, AStridedReaderOfAnEmptyExtentMovesNoScratchBelowItsStart) {
  Network net(5);
  const Index rows = net.Size({0, 40}, 20);
  const TensorId sampled =
      net.Slice(net.Softmax(net.Input({rows, 256})), 0, 0, CeilDiv(rows, 8), 8);
  const TensorId sum =
      net.Binary(Op::kAdd, net.Input({4, 256}), net.Reduce(sampled, 0, Reducer::kSum));
  Build(net.Finish({net.Softmax(sum)}));
  const Target host = *ResolveTarget("host");
  for (const v1::Plan::Task& task : plan_.tasks()) {
    const Subgraph subgraph = *ParseSubgraph(task.subgraph());
    for (const Schedule& schedule : ScheduleSpace(subgraph, host, 2).Seeds()) {
      const LoopKernel kernel = *Lower(subgraph, schedule, host);
      for (const LoopBuffer& buffer : kernel.buffers) {
        EXPECT_GE(buffer.byte_offset.BindSizes(std::vector<int64_t>{0}).value(), 0);
      }
    }
  }
}

TEST_F(Ranges, VariantsShareOneCopyOfTheWeights) {
  const std::string info = Build(graph_).info();
  EXPECT_GE(plan_.calls().rbegin()->variants_size(), 3);
  const int64_t bytes = std::stol(info.substr(info.find("\"weight_bytes\":") + 15));
  EXPECT_LT(bytes, 3.6 * kWidth * kWidth * sizeof(float));
}

TEST_F(Ranges, TunesAtPointsThatMeetTheRequirementsAndMostlyAtTheTypicalOne) {
  const v1::Plan plan = PlanModel(graph_)->plan;
  EXPECT_THAT(plan.points(0).sizes(), ElementsAre(6, 1));
  EXPECT_GT(plan.points(0).share(), 0.85);
  for (const v1::Plan::Point& point : plan.points()) EXPECT_EQ(point.sizes(0) % 2, 0);
  graph_.Require(Index::Size(1, {1, 9}) - 10, "too few rows");
  EXPECT_THAT(PlanModel(graph_).status().ToString(), HasSubstr("too few rows"));
}

TEST_F(Ranges, OnlyWhatARunTouchesBecomesResident) {
  Network net(2);
  const TensorId column = net.Input({net.Size({1, 1 << 20}, 4), 1});
  const TensorId wide = net.Relu(net.MatMul(column, net.Weight({1, 1024})));
  const TensorId other = net.Relu(net.MatMul(wide, net.Weight({1024, 256})));
  // At the upper bound, `wide` alone takes 4 GiB.
  Library library = Build(net.Finish({net.MatMul(other, net.Weight({256, 2}))}));
  const int64_t before = ResidentBytes();
  ASSERT_EQ(library.SetShapes(Shapes{{4, 1}}), absl::OkStatus());
  ASSERT_TRUE(library.Run(net.inputs(std::vector<int64_t>{4})).ok());
  EXPECT_LT(ResidentBytes() - before, 4 << 20);
}

}  // namespace
}  // namespace hone
