// Counts durations in buckets that are under 1% wide, so that percentiles take no memory for each sample.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

namespace perftest {

class Histogram {
 public:
  void add(float nanoseconds, std::uint64_t count) {
    counts_[key(std::clamp(nanoseconds, kShortest, kLongest)) - key(kShortest)] += count;
  }

  void merge(const Histogram& other) {
    for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) counts_[bucket] += other.counts_[bucket];
  }

  // In nanoseconds: the least duration that `rank` percent of the samples do not exceed. Zero if there are none.
  [[nodiscard]] double percentile(double rank) const {
    const auto total = static_cast<double>(std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0}));
    std::uint64_t seen = 0;
    for (std::uint32_t bucket = 0; bucket < counts_.size(); ++bucket) {
      seen += counts_[bucket];
      if (seen > 0 && static_cast<double>(seen) >= total * (rank / 100)) return middle(bucket + key(kShortest));
    }
    return 0;
  }

 private:
  static constexpr float kShortest = 0.125F;
  static constexpr float kLongest = 1e12F;

  // Positive floats sort as their bits do: the exponent and seven bits of the fraction make a logarithmic scale.
  static constexpr unsigned kDroppedBits = 16;
  static std::uint32_t key(float value) { return std::bit_cast<std::uint32_t>(value) >> kDroppedBits; }
  static float middle(std::uint32_t key) { return std::bit_cast<float>((2 * key + 1) << (kDroppedBits - 1)); }

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(key(kLongest) - key(kShortest) + 1);
};

}  // namespace perftest
