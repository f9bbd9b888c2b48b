// The only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "cli/flags/command.h"

namespace hone {
namespace {

void Declare(const Command& command, CLI::App& app) {
  for (const Argument& argument : command.arguments) {
    const bool is_switch = argument.names.starts_with('-') && argument.value_name.empty();
    CLI::Option* option = is_switch ? app.add_flag(argument.names) : app.add_option(argument.names);
    option->description(argument.help)->required(argument.required);
    if (is_switch) {
      option->disable_flag_override();
      continue;
    }
    option->type_name(argument.value_name);
    option->multi_option_policy(argument.repeats ? CLI::MultiOptionPolicy::TakeAll
                                                 : CLI::MultiOptionPolicy::TakeLast);
  }
  if (!command.examples.empty()) {
    app.footer("Examples:\n  " + absl::StrJoin(command.examples, "\n  "));
  } else {
    app.footer("");
  }
  app.require_subcommand(0, 1);
  for (const Command& subcommand : command.subcommands) {
    Declare(subcommand, *app.add_subcommand(subcommand.name, subcommand.summary));
  }
}

// The words that name the innermost command given, such as "hone cache export".
std::string PathOf(const CLI::App& app) {
  const std::vector<CLI::App*> given = app.get_subcommands();
  return given.empty() ? app.get_name() : app.get_name() + " " + PathOf(*given.front());
}

absl::Status UsageError(const std::string& problem, const CLI::App& program) {
  return absl::InvalidArgumentError(absl::StrCat(problem, "\nsee ", PathOf(program), " --help"));
}

absl::Status Run(const Command& command, const CLI::App& app, const CLI::App& program) {
  for (const Argument& argument : command.arguments) {
    const std::string name = argument.names.substr(argument.names.rfind(',') + 1);
    for (const std::string& value : app.get_option(name)->results()) {
      const absl::Status status = argument.set(value);
      if (!status.ok()) return UsageError(absl::StrCat(name, ": ", status.message()), program);
    }
  }
  std::vector<std::string> names;
  for (const Command& subcommand : command.subcommands) {
    const CLI::App& inner = *app.get_subcommand(subcommand.name);
    if (inner.parsed()) return Run(subcommand, inner, program);
    names.push_back(subcommand.name);
  }
  if (command.run) return command.run();
  return UsageError("give one of these commands: " + absl::StrJoin(names, ", "), program);
}

absl::Status ParseAndRun(const Command& program, int argc, char** argv) {
  CLI::App app(program.summary, program.name);
  app.get_formatter()->column_width(28);
  app.set_version_flag("--version", "hone " HONE_VERSION);
  Declare(program, app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    return UsageError(error.what(), app);
  }
  HONE_RETURN_IF_ERROR(Run(program, app, app));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return absl::InternalError("cannot write to standard output");
  return absl::OkStatus();
}

int ExitStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kUnimplemented:
      return 2;
    case absl::StatusCode::kCancelled:
      return 130;
    default:
      return 1;
  }
}

}  // namespace

int RunCommandLine(const Command& program, int argc, char** argv) {
  absl::Status status;
  try {
    status = ParseAndRun(program, argc, argv);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (!status.ok()) {
    const std::string message = absl::StrReplaceAll(status.message(), {{"\n", "\n      "}});
    std::fflush(stdout);
    std::fprintf(stderr, "hone: %s\n", message.c_str());
  }
  return ExitStatusOf(status.code());
}

}  // namespace hone
