// Greets, runs a session and repeats. The first test that fails ends the run.
#include "series.h"

#include "greeting.h"
#include "session.h"

namespace perftest {
namespace {

constexpr const char* kGoodbye = "goodbye";

template <class Run>
void for_each_test(std::span<const Test> tests, Report& report, Run run) {
  for (const Test& test : tests) {
    report.start_test(test);
    run(test);
  }
}

std::optional<TestSpec> next_test(Control& control, const std::string& token) {
  const Fields frame = control.receive_any("hello");
  if (frame.front() == kGoodbye) return std::nullopt;
  return answer_greeting(control, frame, token);
}

}  // namespace

void run_as_client(std::span<const Test> tests, Control& control, Report& report, const std::string& token,
                   Duration patience) {
  for_each_test(tests, report, [&](const Test& test) {
    greet_server(control, test.flags, token, std::exchange(patience, Control::kPatience));
    run_session(test.spec, Role::kClient, control, &report);
  });
  control.send(kGoodbye);
}

void run_in_loopback(std::span<const Test> tests, Report& report) {
  Control echo;
  for_each_test(tests, report, [&](const Test& test) { run_session(test.spec, Role::kBoth, echo, &report); });
}

void Server::serve(Control& control, std::optional<TestSpec> first) const {
  for (auto test = first ? std::move(first) : next_test(control, token); test; test = next_test(control, token)) {
    // The client's flags win, but it cannot know what this machine calls its devices.
    const bool same_transport = own.transport.empty() || own.transport == test->transport;
    if (same_transport && !own.device.empty()) test->device = own.device;
    run_session(*test, Role::kServer, control, nullptr);
  }
}

}  // namespace perftest
