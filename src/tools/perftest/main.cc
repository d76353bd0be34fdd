// weft_perftest: brings the two sides of a test together. docs/perftest.md is its manual.
#include <cstdio>
#include <cstdlib>

#include "command_line.h"
#include "cpus.h"
#include "greeting.h"
#include "link.h"
#include "lobby.h"
#include "pair.h"
#include "session.h"
#include "tcp.h"
#include "test_flags.h"

namespace perftest {
namespace {

constexpr int kExitUsage = 2;

void run_server(const CommandLine& line) {
  const TestSpec own = read_test_flags(line.test);
  run_on(line.cpus);
  Descriptor listener = listen_on(line.port);
  print_now(text("Waiting for a client on port %u\n", local_port(listener)));
  Client client = await_client(std::move(listener));

  // The client's flags win, but it cannot know what this machine calls its devices.
  const bool same_transport = own.transport.empty() || own.transport == client.test.transport;
  if (same_transport && !own.device.empty()) client.test.device = own.device;
  run_session(client.test, Role::kServer, client.control, nullptr);
}

void run_test(const CommandLine& line) {
  const TestSpec spec = make_test(line.test);
  if (spec.transport == "self" && !line.loopback) throw UsageError("-x self reaches no other process: use it with -l");
  Report report(spec, line.report);
  if (line.pair) {
    run_pair(spec, line.cpus, report);
    return;
  }
  run_on(line.cpus);
  Control control;
  if (!line.loopback) {
    if (spec.uses_gpu()) static_cast<void>(weft::Context(settings_for(spec)).gpus());  // before waiting for a server
    control = Control(dial(line.host, line.port, line.patience), "server");
    greet_server(control, line.test, line.patience);
  }
  run_session(spec, line.loopback ? Role::kBoth : Role::kClient, control, &report);
}

void run(const CommandLine& line) {
  if (line.help) {
    print_help();
  } else if (line.host.empty() && !line.pair && !line.loopback) {
    run_server(line);
  } else {
    run_test(line);
  }
}

}  // namespace
}  // namespace perftest

int main(int argc, char** argv) {
  try {
    perftest::run(perftest::parse_command_line(argc, argv));
    return EXIT_SUCCESS;
  } catch (const perftest::UsageError& error) {
    perftest::complain(perftest::text("%s\nweft_perftest -h lists the flags.", error.what()));
    return perftest::kExitUsage;
  } catch (const std::exception& error) {
    perftest::complain(error.what());
    return EXIT_FAILURE;
  }
}
