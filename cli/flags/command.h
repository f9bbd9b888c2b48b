#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace hone {

// A flag ("--budget", "-o,--output") or a positional argument ("MODEL").
struct Argument {
  std::string names;
  std::string value_name;  // empty for a flag that takes no value, and for a positional argument
  std::string help;
  // Called for each value given. An error is shown after the argument's name.
  std::function<absl::Status(const std::string&)> set;
  bool required = false;
  bool repeats = false;
};

// A command as plain data, so that only one file needs the parser. `run` owns what the arguments
// write to, usually through a shared_ptr. A command has either `run` or subcommands.
struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;  // whole command lines
  std::vector<Argument> arguments;
  std::function<absl::Status()> run;
  std::vector<Command> subcommands;
};

Argument Positional(std::string name, std::string help, std::string& value);  // always required
Argument Switch(std::string names, std::string help, bool& value);
Argument Text(std::string names, std::string value_name, std::string help, std::string& value);
Argument TextList(std::string names, std::string value_name, std::string help,
                  std::vector<std::string>& values);
Argument Integer(std::string names, std::string help, int64_t min, int64_t max,
                 std::optional<int64_t>& value);
Argument PositiveNumber(std::string names, std::string help, double& value);
// "30s", "10m", "2h", "7d", or a number of seconds.
Argument Duration(std::string names, std::string help, std::optional<absl::Duration>& value);
// "500M", "2G", or a number of bytes.
Argument ByteCount(std::string names, std::string help, std::optional<int64_t>& value);
Argument Required(Argument argument);

// Parses the command line, runs the command and gives the exit status: 2 for bad usage and for
// InvalidArgument, NotFound, OutOfRange and Unimplemented; 130 for Cancelled; 1 for other errors.
// An error's message goes to standard error after "hone: ", with its later lines indented.
int RunCommandLine(const Command& program, int argc, char** argv);

}  // namespace hone
