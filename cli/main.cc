#include "cli/commands.h"
#include "cli/interrupt.h"

int main(int argc, char** argv) {
  const hone::Command program{
      .name = "hone",
      .summary = "Hone tunes an ONNX model into a fast native library.",
      .subcommands =
          {
              // In the order of the help.
          },
  };
  hone::ExitOnInterrupt();
  return hone::RunCommandLine(program, argc, argv);
}
