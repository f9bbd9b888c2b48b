#include "tests/emulator/program.h"

#include <algorithm>
#include <optional>
#include <sstream>

namespace hone::emulator {
namespace {

std::vector<std::string> Split(const std::string& text, const char* separators) {
  std::vector<std::string> parts;
  for (size_t start = 0;
       (start = text.find_first_not_of(separators, start)) != std::string::npos;) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end;
  }
  return parts;
}

std::optional<Type> TypeNamed(const std::string& word) {
  if (word == "pred") return Type{'p', 1};
  if (word == "bf16") return Type{'g', 16};
  const bool is_type = word.size() > 1 &&
                       std::string_view("bsuf").find(word[0]) != std::string::npos &&
                       word.find_first_not_of("0123456789", 1) == std::string::npos;
  return is_type ? std::optional(Type{word[0], std::stoi(word.substr(1))}) : std::nullopt;
}

class KernelParser {
 public:
  explicit KernelParser(Kernel& kernel) : kernel_(kernel) {
    kernel.thread = Register("%tid.x", false);
    kernel.block = Register("%ctaid.x", false);
  }

  void Statement(std::string text) {
    // Braces that open or close a scope, and labels.
    for (std::vector<std::string> words; !(words = Split(text, " \t\n")).empty();) {
      const std::string& first = words[0];
      const bool is_brace = first[0] == '{' || first[0] == '}';
      if (!is_brace && !first.ends_with(':')) return first[0] == '.' ? Declare(text) : Decode(text);
      if (!is_brace) labels_[first.substr(0, first.size() - 1)] = kernel_.instructions.size();
      text.erase(0, text.find(first) + (is_brace ? 1 : first.size()));
    }
  }

  void Parameter(const std::string& name) { kernel_.parameters.push_back(Register(name, true)); }

  void Finish() {
    for (const auto& [instruction, label] : branches_)
      kernel_.instructions[instruction].target = labels_.at(label);
  }

 private:
  Operand Register(const std::string& name, bool is_wide) {
    const auto [entry, is_new] = registers_.try_emplace(name, Operand{kernel_.words, is_wide});
    if (is_new) kernel_.words += is_wide ? 2 * kWarp : kWarp;
    return entry->second;
  }

  void Declare(const std::string& text) {
    const std::vector<std::string> words = Split(text, " \t\n,<>");
    if (words[0] == ".pragma") return;
    if (words[0] != ".reg") throw Fault("unknown directive: " + text);
    for (size_t i = 2; i < words.size(); ++i) is_wide_[words[i]] = words[1].ends_with("64");
  }

  Operand OperandOf(const std::string& text) {
    if (text[0] == '[') {
      const std::vector<std::string> parts = Split(text, "[+]");
      Operand address = OperandOf(parts[0]);
      address.offset = parts.size() > 1 ? std::stoll(parts[1]) : 0;
      return address;
    }
    if (registers_.contains(text)) return registers_[text];
    if (text == "tiles") return OperandOf("0");
    if (std::isdigit(text[0]) == 0 && text[0] != '-') {
      auto declared = is_wide_.find(text);
      if (declared == is_wide_.end())
        declared = is_wide_.find(text.substr(0, text.find_first_of("0123456789")));
      if (declared == is_wide_.end()) throw Fault("unknown operand " + text);
      return Register(text, declared->second);
    }
    const bool is_float = text.starts_with("0f") || text.starts_with("0d");
    const Operand constant = Register(text, !text.starts_with("0f"));
    kernel_.constants.emplace_back(constant, is_float ? std::stoull(text.substr(2), nullptr, 16)
                                                      : std::stoull(text, nullptr, 0));
    return constant;
  }

  static Action ActionOf(const Instruction& instruction, size_t results) {
    static const std::map<std::string, Action> kActions = {
        {"ld", Action::kLoad},       {"st", Action::kStore},
        {"atom", Action::kExchange}, {"bra", Action::kBranch},
        {"ret", Action::kExit},      {"bar", Action::kBarrier},
        {"shfl", Action::kShuffle},  {"ldmatrix", Action::kLoadMatrices},
        {"mma", Action::kMma}};
    const std::string& name = instruction.words[0];
    if (instruction.Has("param")) return Action::kArithmetic;
    if (instruction.Has("local") || (name == "atom" && !instruction.Has("exch")) ||
        (name == "shfl" && !instruction.Has("bfly"))) {
      throw Fault("unknown instruction: " + instruction.text);
    }
    if (name == "cp") {
      return instruction.Has("commit_group") ? Action::kCommit
             : instruction.Has("wait_group") ? Action::kAwait
                                             : Action::kCopyAsync;
    }
    if (name == "fma" && instruction.Has("f32")) return Action::kFma;
    if (name == "mov" && results > 1) return Action::kUnpack;
    return kActions.contains(name) ? kActions.at(name) : Action::kArithmetic;
  }

  void Decode(const std::string& text) {
    Instruction instruction{.text = text.substr(text.find_first_not_of(" \t\n"))};
    std::vector<std::string> parts = Split(text, " \t\n,{}");
    if (parts[0][0] == '@') {
      instruction.is_negated = parts[0][1] == '!';
      instruction.guard = OperandOf(parts[0].substr(instruction.is_negated ? 2 : 1));
      parts.erase(parts.begin());
    }
    instruction.words = Split(parts[0], ".");
    std::vector<Type> types;
    for (const std::string& word : instruction.words) {
      if (const std::optional<Type> type = TypeNamed(word)) types.push_back(*type);
    }
    if (!types.empty()) instruction.type = types[0];
    instruction.is_shared = instruction.Has("shared");
    const size_t brace = text.find('{');
    size_t results = brace < text.find(',')
                         ? Split(text.substr(brace, text.find('}') - brace), " {,").size()
                         : 1;
    instruction.action = ActionOf(instruction, results);
    if (instruction.action == Action::kBranch) {
      branches_.emplace_back(kernel_.instructions.size(), parts[1]);
      parts.pop_back();
    }
    if (instruction.words[0] == "st" || instruction.words[0] == "cp" ||
        instruction.words[0] == "bar")
      results = 0;
    for (size_t i = 1; i < parts.size(); ++i) {
      Operand operand = OperandOf(parts[i]);
      operand.type = parts[i][0] == '[' && !instruction.Has("param")
                         ? Type{'u', operand.is_wide ? 64 : 32}
                         : instruction.type;
      (i <= results ? instruction.results : instruction.sources).push_back(operand);
    }
    if (instruction.action == Action::kArithmetic || instruction.action == Action::kFma) {
      instruction.arithmetic = ArithmeticOf(instruction, types);
    }
    kernel_.instructions.push_back(std::move(instruction));
  }

  Kernel& kernel_;
  std::map<std::string, bool> is_wide_;  // by the name of a register, or of a family of them
  std::map<std::string, Operand> registers_;
  std::map<std::string, size_t> labels_;
  std::vector<std::pair<size_t, std::string>> branches_;
};

}  // namespace

bool Instruction::Has(const char* word) const { return std::ranges::count(words, word) > 0; }

Module Parse(const std::string& ptx) {
  std::string text;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) text += line.substr(0, line.find("//")) + "\n";
  Module module{std::stoi(text.substr(text.find(".target sm_") + 11, 3))};
  for (size_t start = 0; (start = text.find(".entry ", start)) != std::string::npos;) {
    const size_t body = text.find('{', start);
    const size_t end = text.find(".visible", body);
    const std::vector<std::string> head = Split(text.substr(start, body - start), " \t\n(),");
    Kernel& kernel = module.kernels[head[1]];
    kernel.name = head[1];
    KernelParser parser(kernel);
    for (size_t i = 2; i < head.size(); ++i) {
      if (head[i].starts_with(kernel.name + "_param_")) parser.Parameter(head[i]);
      if (head[i] == ".maxntid") kernel.most_threads = std::stoi(head[i + 1]);
    }
    for (const std::string& statement : Split(text.substr(body, end - body), ";"))
      parser.Statement(statement);
    parser.Finish();
    start = body;
  }
  return module;
}

}  // namespace hone::emulator
