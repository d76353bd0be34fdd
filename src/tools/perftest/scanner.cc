// Drives getopt_long from the tables of flags.
#include "scanner.h"

namespace perftest {
namespace {

constexpr int kLongFlag = 0;
constexpr int kOperand = 1;

[[noreturn]] void refuse(int code, const char* argument) {
  const std::string name = printable(optopt != kLongFlag ? format("-%c", optopt) : argument);
  throw UsageError(code == ':' ? name + " needs a value" : "unknown flag " + name);
}

}  // namespace

void Scanner::declare(const FlagSyntax& syntax) {
  const bool has_value = syntax.value != nullptr;
  if (syntax.name[1] == '-') {
    long_flags_.insert(long_flags_.end() - 1,
                       {syntax.name + 2, has_value ? required_argument : no_argument, nullptr, kLongFlag});
  } else {
    letters_ += format("%c%s", syntax.name[1], has_value ? ":" : "");
  }
}

std::vector<TypedFlag> Scanner::scan(std::vector<std::string> words) const {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  const int argc = static_cast<int>(words.size());

  std::vector<TypedFlag> typed;
  int index = 0;
  optind = 0;  // which starts it afresh
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has been started yet
  for (int code = 0; (code = getopt_long(argc, argv.data(), letters_.c_str(), long_flags_.data(), &index)) != -1;) {
    if (code == '?' || code == ':') refuse(code, argv[optind - 1]);
    TypedFlag& flag = typed.emplace_back(TypedFlag{"", optarg != nullptr ? optarg : ""});
    if (code != kOperand)
      flag.name = code == kLongFlag ? format("--%s", long_flags_.at(index).name) : format("-%c", code);
  }
  for (int rest = optind; rest < argc; ++rest) typed.push_back({"", argv[rest]});
  return typed;
}

}  // namespace perftest
