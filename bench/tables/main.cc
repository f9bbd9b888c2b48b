#include "bench/tables/tables.h"
#include "worker/devices/open_device.h"
#include "worker/trial_child.h"

namespace hone {
namespace {

Command Program(TableFlags& flags) {
  const Argument earlier =
      Text("--earlier", "FILE", "A table or cache of what was tuned before", flags.earlier);
  const Argument pretrained =
      Text("--pretrained", "FILE", "In place of the cost model that ships", flags.pretrained);
  const Argument seeds = Integer("--seeds", "Replays (default: 20)", 1, 10'000, flags.seeds);
  Command program{
      .name = "hone-tables",
      .summary = "Record tables of real timings, and replay searches on them",
      .examples = {"hone-tables record resnet18.onnx --table resnet18.db",
                   "hone-tables search resnet18.onnx --table resnet18.db --earlier mobilenet.db"}};
  program.subcommands = {
      {.name = "record",
       .summary = "Time a sample of each subgraph's schedules, and its warm starts from --earlier",
       .arguments = {Integer("--size", "Schedules of each subgraph (default: 128)", 2, 100'000,
                             flags.size),
                     Integer("--subgraphs", "Only this many, the costliest first", 1, 100'000,
                             flags.subgraphs),
                     earlier},
       .run = [&] { return RecordTable(flags); }},
      {.name = "lessons",
       .summary = "Time samples and a cost model's favourites, as data for training",
       .arguments = {Integer("--size", "Schedules of each subgraph (default: 40)", 2, 100'000,
                             flags.size),
                     pretrained,
                     Duration("--budget", "Start no subgraph after this", flags.budget)},
       .run = [&] { return RecordLessons(flags); }},
      {.name = "search",
       .summary = "Compare the regret of random, cold, pretrained and warm searches",
       .arguments = {earlier, seeds, pretrained, JsonFlag(flags.json)},
       .run = [&] { return ReplaySearch(flags); }}};
  for (Command& command : program.subcommands) {
    command.arguments.push_back(Positional("MODEL", "The ONNX file", flags.model));
    command.arguments.push_back(Required(Text("--table", "FILE", "The table", flags.table)));
    flags.model_flags.AddTo(command);
    flags.device.AddTo(command);
  }
  program.subcommands.push_back(
      {.name = "train",
       .summary = "Make a pretrained cost model",
       .arguments = {Required(TextList("--table", "FILE", "Lessons to learn from", flags.lessons)),
                     Text("--from", "FILE", "Add trees to this model", flags.earlier),
                     Required(Text("-o,--output", "FILE", "The model", flags.pretrained))},
       .run = [&] { return TrainOnLessons(flags); }});
  return program;
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  if (const std::optional<int> status = hone::ServeTrials(argc, argv, hone::OpenDevice))
    return *status;
  hone::TableFlags flags;
  return hone::RunCommandLine(hone::Program(flags), argc, argv);
}
