// weft_perftest: brings the two sides of a test together. docs/perftest.md is its manual.
#include <algorithm>
#include <cstdlib>

#include "command_line.h"
#include "cpus.h"
#include "interruption.h"
#include "link.h"
#include "lobby.h"
#include "output_file.h"
#include "pair.h"
#include "ranks.h"
#include "series.h"
#include "tcp.h"
#include "test_flags.h"

namespace perftest {
namespace {

constexpr int kExitUsage = 2;

void run_server(const CommandLine& line) {
  const Server server{"", read_test_flags(line.test)};
  if (!line.report.batch_files.empty() || line.report.has_files())
    complain("this is a server, which leaves -b, --json and --plot to its client. --pair runs both sides.");
  run_on(line.cpus);
  Descriptor listener = listen_on(line.port.value_or(kUsualPort));
  print_now(format("Waiting for a client on port %u\n", local_port(listener)));
  if (std::optional<Client> client = await_client(std::move(listener), server.token))
    server.serve(client->control, std::move(client->test));
}

void run_second_rank(const CommandLine& line, std::unique_ptr<Launcher>& launcher) {
  if (std::optional<Meeting> meeting = meet_client(launcher, line))
    Server{meeting->token, {}}.serve(meeting->control, std::move(meeting->first_test));
}

void measure(const CommandLine& line, std::span<const Test> tests, std::unique_ptr<Launcher>& launcher,
             Report& report) {
  if (line.pair) return run_pair(tests, line.cpus, report);
  if (launcher) {
    Meeting meeting = meet_server(launcher, line);
    return run_as_client(tests, meeting.control, report, meeting.token);
  }
  run_on(line.cpus);
  if (line.loopback) return run_in_loopback(tests, report);
  if (const TestSpec& first = tests.front().spec; first.uses_gpu())
    static_cast<void>(weft::Context(settings_for(first)).gpus());  // before waiting for a server
  const char* advice = "Start weft_perftest there with no host argument.";
  Control control(dial({line.host}, line.port.value_or(kUsualPort), line.patience, advice), "server");
  run_as_client(tests, control, report, "", line.patience);
}

void run_client(const CommandLine& line, std::unique_ptr<Launcher>& launcher) {
  const std::vector<Test> tests = plan_tests(line.test, read_batch_files(line.report.batch_files));
  if (!line.loopback && std::ranges::any_of(tests, [](const Test& test) { return test.spec.transport == "self"; }))
    throw UsageError("-x self reaches no other process: use it with -l");
  Report report(tests, line.report);
  if (line.report.has_files()) defer_interruptions();
  try {
    measure(line, tests, launcher, report);
  } catch (const std::exception& failure) {
    report.fail(failure.what());
  }
  report.save("");
}

// `launcher` is set from when one is found until the ranks have met.
void run(const CommandLine& line, std::unique_ptr<Launcher>& launcher) {
  if (line.help) return print_help();
  if (line.version) return print_now(format("Weft %s\n", weft_version()));
  if (!line.host.empty() || line.pair || line.loopback) return run_client(line, launcher);

  launcher = Launcher::find();
  if (launcher && launcher->size() == 1) launcher.reset();  // It has only placed a server.
  if (!launcher) return run_server(line);
  if (launcher->size() != 2) throw UsageError(format("a test takes two ranks, and the job has %u", launcher->size()));
  launcher->rank() == 0 ? run_client(line, launcher) : run_second_rank(line, launcher);
}

int exit_status_of_run(int argc, char** argv) {
  std::unique_ptr<Launcher> launcher;
  int status = EXIT_FAILURE;
  try {
    run(parse_command_line(argc, argv), launcher);
    return EXIT_SUCCESS;
  } catch (const UsageError& error) {
    complain(format("%s\nweft_perftest -h lists the flags.", error.what()));
    status = kExitUsage;
  } catch (const std::exception& error) {
    complain(error.what());
  }
  if (launcher) withdraw(*launcher);  // after the reason, as the job may be ended at once
  return status;
}

}  // namespace
}  // namespace perftest

int main(int argc, char** argv) {
  const int status = perftest::exit_status_of_run(argc, argv);
  perftest::obey_interruption();
  return status;
}
