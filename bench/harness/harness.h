// Chooses among the tests that every library runs.
#pragma once

#include "counted.h"
#include "footprint.h"
#include "traffic.h"
#include "transfer_sweep.h"

namespace bench {

template <class Link>
void run_common_test(const Options& options) {
  if (const char* state = std::getenv(kRestarted)) return first_message<Link>(options, state);
  if (options.test == "start") return run_pair(options, start);
  if (options.test == "latency") return run_pair(options, latency<Link>);
  if (options.test == "rate") return run_pair(options, rate<Link>);
  if (options.test == "transfer") return run_pair(options, transfer<Link>);
  if (options.test == "sweep-transfer") return run_pair(options, transfer_sweep<Link>);
  if (options.test == "instructions" || options.test == "doorbells")
    return run_pair(options, steps_per_operation<Link>);
  if (options.test == "idle-resident") return idle_memory<Link>(options, &Footprint::resident);
  if (options.test == "idle-reserved") return idle_memory<Link>(options, &Footprint::reserved);
  options.refuse_test();
}

}  // namespace bench
