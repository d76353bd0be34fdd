// Version 1 of PMI: lines of "name=value" words, over a socket that the launcher has left open.
#include <sys/socket.h>

#include <cstdlib>

#include "control.h"
#include "launcher.h"
#include "values.h"

namespace perftest {
namespace {

constexpr std::size_t kLongestLine = 4096;

// NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has been started yet
const char* variable(const char* name) { return std::getenv(name); }

unsigned number_in(const char* name) {
  try {
    return parse_count(variable(name) != nullptr ? variable(name) : "", 0, INT32_MAX);
  } catch (const UsageError& error) {
    throw Failure(format("cannot take the launcher's %s: %s", name, error.what()));
  }
}

std::string value_in(const std::string& line, const std::string& name) {
  for (const std::string_view word : split(line, ' ')) {
    if (word.starts_with(name + "=")) return std::string(word.substr(name.size() + 1));
  }
  return "";
}

class Pmi final : public Launcher {
 public:
  Pmi() : socket_(static_cast<int>(number_in("PMI_FD"))) {
    rank_ = number_in("PMI_RANK");
    size_ = number_in("PMI_SIZE");
  }

  std::string exchange(const std::string& value) override {
    ask("init pmi_version=1 pmi_subversion=1", "response_to_init");
    const std::string store = value_in(ask("get_my_kvsname", "my_kvsname"), "kvsname");
    const auto place = [&](unsigned rank) { return format("kvsname=%s key=weft_perftest_%u", store.c_str(), rank); };
    ask("put " + place(rank_) + " value=" + value, "put_result");
    ask("barrier_in", "barrier_out");
    std::string other = value_in(ask("get " + place(1 - rank_), "get_result"), "value");
    ask("finalize", "finalize_ack");
    return other;
  }

 private:
  std::string ask(const std::string& command, const char* expected) const {  // NOLINT(modernize-use-nodiscard)
    const std::string request = "cmd=" + command + "\n";
    if (send(socket_, request.data(), request.size(), MSG_NOSIGNAL) < 0)
      throw_errno("cannot reach the launcher (PMI_FD)");
    const std::string answer = read_line();
    const std::string code = value_in(answer, "rc");
    if (value_in(answer, "cmd") == expected && (code.empty() || code == "0")) return answer;
    throw Failure(
        format(R"(the launcher answers "%s" with "%s")", printable(command).c_str(), printable(answer).c_str()));
  }

  [[nodiscard]] std::string read_line() const {
    const Time deadline = Clock::now() + Control::kPatience;
    std::string line;
    for (char letter = 0; line.size() < kLongestLine; line += letter) {
      if (!poll_until(socket_, POLLIN, deadline)) {
        throw Failure(format("the launcher has not answered for %g seconds: does the other rank run weft_perftest too?",
                             seconds(Control::kPatience)));
      }
      if (recv(socket_, &letter, 1, 0) != 1) throw Failure("the launcher has closed its connection");
      if (letter == '\n') break;
    }
    return line;
  }

  const int socket_;
};

}  // namespace

std::unique_ptr<Launcher> connect_pmi() { return std::make_unique<Pmi>(); }

}  // namespace perftest
