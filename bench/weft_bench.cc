// The harness over Weft, with the tests that only Weft can run.
#include "harness/harness.h"
#include "harness/weft_crowd.h"
#include "harness/weft_flood.h"
#include "harness/weft_idle.h"
#include "harness/weft_link.h"
#include "harness/weft_tags.h"
#include "harness/weft_threads.h"

namespace bench {
namespace {

// The share of a core that a whole process uses, background thread included, while it waits for a silent peer.
void idle_wait(const Options& options, const Peer& peer) {
  Session<WeftLink> session(options, peer);
  if (!peer.leads()) {
    session.serve([](Word) {});
    return;
  }
  session.ask(0);  // The connection now exists, with its timers.
  const double start = now();
  const double cpu_start = now(CLOCK_PROCESS_CPUTIME_ID);
  const std::chrono::nanoseconds timeout(static_cast<std::int64_t>(options.seconds * 1e9));
  if (session.link().worker().wait_for(timeout, [] { return false; })) fail("a wait for nothing ended early");
  report((now(CLOCK_PROCESS_CPUTIME_ID) - cpu_start) / (now() - start));
}

void run(const Options& options) {
  if (options.test.starts_with("thread-") && !options.multi) fail(options.test + " needs mode=multi");
  if (options.layout == Layout::kBcopy) fail("layout takes short|zcopy here");
  if (options.test == "thread-messages") return run_pair(options, thread_messages);
  if (options.test == "thread-puts") return run_pair(options, thread_puts);
  if (options.test == "queued-gets") return run_pair(options, queued_gets);
  if (options.test == "crowded-latency") return run_pair(options, latency<CrowdedLink>);
  if (options.test == "crowded-progress") return run_pair(options, idle_progress);
  if (options.test == "idle-endpoints") return run_pair(options, idle_endpoints);
  if (options.test == "connect-instructions") return run_pair(options, connect_steps);
  if (options.test == "idle-wait") return run_pair(options, idle_wait);
  if (options.test == "tag-match-posted" || options.test == "tag-match-unexpected") return tag_match(options);
  if (options.test == "sweep-transfer") return run_common_test<WeftLink>(options);
  if (options.test.starts_with("tag-") || options.test.starts_with("sweep-")) return run_tag_test<WeftTags>(options);
  run_common_test<WeftLink>(options);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    bench::run(bench::Options(argc, argv));
  } catch (const std::exception& error) {
    bench::fail(error.what());
  }
}
