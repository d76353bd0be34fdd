// The percentiles of weft_perftest.
#include "tools/perftest/histogram.h"

#include <gtest/gtest.h>

#include <cmath>

namespace perftest {
namespace {

TEST(Histogram, KeepsADurationToWithinOnePercentFromANanosecondToMinutes) {
  for (int step = 0; step < 2000; ++step) {
    const double nanoseconds = std::pow(1.013, step);
    Histogram histogram;
    histogram.add(static_cast<float>(nanoseconds), 1);
    ASSERT_NEAR(histogram.percentile(50), nanoseconds, nanoseconds / 100);
  }
}

// Each rank falls on a lone sample, so that missing it by one would show.
TEST(Histogram, PercentilesAreThoseOfAllTheSamplesThatWereMerged) {
  Histogram all;
  Histogram other;
  all.add(100, 500);
  other.add(200, 1);
  all.add(300, 489);
  other.add(400, 1);
  all.add(500, 8);
  other.add(600, 1);
  all.add(700, 1);
  all.merge(other);
  EXPECT_NEAR(all.percentile(50), 200, 2);
  EXPECT_NEAR(all.percentile(99), 400, 4);
  EXPECT_NEAR(all.percentile(99.9), 600, 6);
}

}  // namespace
}  // namespace perftest
