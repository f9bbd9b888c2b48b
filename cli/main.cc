#include "cli/commands.h"
#include "cli/interrupt.h"
#include "worker/trial_child.h"

int main(int argc, char** argv) {
  if (const std::optional<int> status = hone::ServeTrials(argc, argv)) return *status;
  const hone::Command program{
      .name = "hone",
      .summary = "Hone tunes an ONNX model into a fast native library.",
      .subcommands =
          {
              // In the order of the help.
              hone::TuneCommand(),
              hone::CompileCommand(),
              hone::InspectCommand(),
              hone::BenchCommand(),
              hone::CacheCommand(),
          },
  };
  hone::ExitOnInterrupt();
  return hone::RunCommandLine(program, argc, argv);
}
