// The fixtures of the conformance suite. A test gives each side's part as a lambda:
//
//   TEST_P(EveryPath, AMessageArrives) {
//     run([](Side& sender) { sender.connect().send(kShort, pattern(8, 1)); },
//         [](Side& receiver) {
//           receiver.listen();
//           expect_bytes(receiver.receive(), pattern(8, 1));
//         });
//   }
//
// Each side is a process with a context and a worker of its own. On the self paths they are threads instead, which take
// turns with one worker: a side runs until it waits. The first failed expectation on any side ends the test.
#pragma once

#include <gtest/gtest.h>

#include "support/side.h"

namespace weft::test {

class Scenario : public testing::Test {
 protected:
  using Body = Call<void(Side&)>;

  explicit Scenario(const Path& path);

  // Before run(): these take the place of the path's own choices.
  void set(const std::string& setting) { settings_.push_back({kEverySide, setting}); }
  void set_for(int rank, const std::string& setting) { settings_.push_back({rank, setting}); }
  void use(weft_thread_mode_t mode) { mode_ = mode; }
  void share(Sharing sharing) { sharing_ = sharing; }
  void allow(std::chrono::seconds time_limit) { time_limit_ = time_limit; }
  // Where only silence tells of a death, waits less long for it than the library would.
  void expect_deaths();
  // Runs in each side's process before it has a context, and so before it has threads.
  void prepare(std::function<void(int rank)> preparation) { preparation_ = std::move(preparation); }

  [[nodiscard]] const Path& path() const { return path_; }

  void run(Body alone) { run_each(1, alone); }
  void run(Body first, Body second) { run_star(first, 1, second); }
  // The hub is side 0, and so the partner of every spoke.
  void run_star(Body hub, int spokes, Body spoke);
  void run_each(int sides, Body body);
  // For a test that starts its own processes: makes this one a side that is alone.
  void play_here(Body alone) const;

 private:
  static constexpr int kEverySide = -1;
  struct Setting {
    int rank;
    std::string text;
  };

  [[nodiscard]] std::vector<std::string> settings_for(int rank) const;

  const Path& path_;
  std::vector<Setting> settings_;
  weft_thread_mode_t mode_ = WEFT_THREAD_SINGLE;
  Sharing sharing_;
  std::chrono::seconds time_limit_ = kTestTimeLimit;
  std::function<void(int rank)> preparation_;
};

// The parameter is an index into all_paths().
class EveryPath : public Scenario, public testing::WithParamInterface<int> {
 protected:
  EveryPath() : Scenario(all_paths().at(GetParam())) {}
};

// For promises about a peer that is away, asleep or dead, which a worker cannot be to itself.
class EveryPathBetweenProcesses : public EveryPath {};

// For slow tests of what a transport's paths have in common. It runs over the first of each, between processes.
class EveryTransport : public EveryPath {};

// Of those, the ones on which each peer costs a descriptor.
class EveryTransportWithSockets : public EveryPath {};

// For promises that do not depend on the path. It runs over shared memory.
class Api : public Scenario {
 protected:
  Api();
};

// For promises about GPU memory. These exist only with TEST_MEMORY=gpu: define them with TEST_P.
class EveryGpuPath : public EveryPath {};
class EveryPathBetweenGpus : public EveryPath {};  // between processes, with device memory on both sides
class CudaIpc : public EveryPath {};
class DmaBuf : public EveryPath {};

// For promises of the tcp transport alone. It uses only loopback.
class Tcp : public Scenario {
 protected:
  Tcp();
};

// For promises of rc and ud. They exist only with TEST_PATHS=verbs: define them with TEST_P.
class Verbs : public EveryPath {};  // over both
class Rc : public EveryPath {};
class Ud : public EveryPath {};

// Likewise with TEST_PATHS=ofi, over each provider that has RMA.
class Ofi : public EveryPath {};

}  // namespace weft::test
