// The tests of a run, one after the other over one control connection.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "batch.h"
#include "control.h"
#include "report.h"

namespace perftest {

// `patience` is for the server's first answer.
void run_as_client(std::span<const Test> tests, Control& control, Report& report, const std::string& token = "",
                   Duration patience = Control::kPatience);
void run_in_loopback(std::span<const Test> tests, Report& report);

struct Server {
  // Until the client says goodbye. `first` is a test that has been agreed already.
  void serve(Control& control, std::optional<TestSpec> first = std::nullopt) const;

  std::string token;
  TestSpec own;  // What the server's own flags say.
};

}  // namespace perftest
