#include <csignal>

#include "cli/commands/commands.h"
#include "cli/interrupt.h"
#include "server/jobs/model_sandbox.h"
#include "worker/devices/open_device.h"
#include "worker/trial_child.h"

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then an error, as a full disk is.
  if (const std::optional<int> status = hone::ServeTrials(argc, argv, hone::OpenDevice))
    return *status;
  if (const std::optional<int> status = hone::ServeModelTask(argc, argv)) return *status;
  const hone::Command program{
      .name = "hone",
      .summary = "Hone tunes an ONNX model into a fast native library.",
      .subcommands =
          {
              // In the order of the help.
              hone::TuneCommand(),
              hone::CompileCommand(),
              hone::InspectCommand(),
              hone::RunCommand(),
              hone::VerifyCommand(),
              hone::BenchCommand(),
              hone::CacheCommand(),
              hone::ServerCommand(),
              hone::WorkerCommand(),
              hone::DevicesCommand(),
              hone::JobsCommand(),
          },
  };
  hone::ExitOnInterrupt();
  return hone::RunCommandLine(program, argc, argv);
}
