// How long a polling thread keeps its core, with a clock and a scheduler that the test controls.
#include "embed/idler.h"

#include <gtest/gtest.h>

namespace weft::embed {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

struct ScriptedSystem {
  static std::chrono::steady_clock::time_point now() { return time; }
  static bool yield() {
    ++yields;
    time += away;
    return away != 0ns;
  }

  static inline std::chrono::steady_clock::time_point time;
  static inline nanoseconds away;
  static inline unsigned yields;
};

class IdlerTest : public testing::Test {
 protected:
  // Polls in vain up to the next yield, which gives the core away for `away`. Returns how long it polled.
  nanoseconds spin(nanoseconds poll, nanoseconds away = 0ns) {
    ScriptedSystem::away = away;
    nanoseconds spun = 0ns;
    for (const unsigned before = ScriptedSystem::yields; ScriptedSystem::yields == before && spun < 1s; spun += poll) {
      ScriptedSystem::time += poll;
      idler_.after_poll(false);
    }
    return spun;
  }

  BasicIdler<ScriptedSystem> idler_;
};

TEST_F(IdlerTest, SlowPollsDoNotMakeASpinLong) {
  for (int turn = 0; turn < 3; ++turn) EXPECT_LE(spin(300ns), 50us);
}

TEST_F(IdlerTest, ItSpinsLittleBesideAThreadThatPollsToo) {
  spin(10ns, 5us);
  EXPECT_LE(spin(10ns, 5us), 100ns);
}

TEST_F(IdlerTest, ItSpinsLongerAgainBesideAThreadThatComputesOrAlone) {
  for (const nanoseconds away : {nanoseconds(3ms), 0ns}) {
    spin(10ns, 5us);
    for (int turn = 0; turn < 5; ++turn) spin(10ns, away);
    EXPECT_GE(spin(10ns, away), 10us);
  }
}

TEST_F(IdlerTest, AThreadThatFindsWorkNeverYields) {
  const unsigned before = ScriptedSystem::yields;
  for (int poll = 0; poll < 100'000; ++poll) idler_.after_poll(poll % 100 == 0);
  EXPECT_EQ(ScriptedSystem::yields, before);
}

}  // namespace
}  // namespace weft::embed
