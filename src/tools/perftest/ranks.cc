// The server listens on a port. Through the launcher it tells the client "HOST,TOKEN,PORT,ADDRESS,...", where HOST
// is a hash of its host's name, and the client tells it "HOST". A rank that has failed says "withdrawn" instead.
#include "ranks.h"

#include <cstdlib>
#include <functional>
#include <random>
#include <utility>

#include "cpus.h"
#include "lobby.h"
#include "tcp.h"
#include "values.h"

namespace perftest {
namespace {

constexpr const char* kWithdrawn = "withdrawn";

std::string random_token() {
  std::random_device source;
  return format("%08x%08x%08x%08x", source(), source(), source(), source());
}

std::string host_mark() { return format("%zx", std::hash<std::string>()(host_name())); }

// Lets the launcher go even if it fails, so that nothing asks it again.
std::string exchange_once(std::unique_ptr<Launcher>& launcher, const std::string& value) {
  return std::exchange(launcher, nullptr)->exchange(value);
}

}  // namespace

// PMI comes first: Hydra may run inside an allocation that has set the variables of PMIx.
std::unique_ptr<Launcher> Launcher::find() {
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has been started
  if (std::getenv("PMI_FD") != nullptr) return connect_pmi();
  return std::getenv("PMIX_RANK") != nullptr ? connect_pmix() : nullptr;
  // NOLINTEND(concurrency-mt-unsafe)
}

std::optional<Meeting> meet_client(std::unique_ptr<Launcher>& launcher, const CommandLine& line) {
  Descriptor listener = listen_on(line.port.value_or(0));
  const std::string token = random_token();
  const std::vector<std::string> addresses = own_addresses();
  std::string card = format("%s,%s,%u", host_mark().c_str(), token.c_str(), local_port(listener));
  for (const std::string& address : addresses) {
    if (card.size() + address.size() < Launcher::kLongestValue) card += "," + address;
  }
  const std::string client_host = exchange_once(launcher, card);
  if (client_host == kWithdrawn) return std::nullopt;
  run_on(client_host == host_mark() ? server_half(line.cpus) : line.cpus);

  const Duration patience = longest_dial(addresses.size() + 1, line.patience) + kGreetingTime;
  std::optional<Client> client = await_client(std::move(listener), token, Clock::now() + patience);
  if (!client) throw Failure(format("rank 0 has not connected in %.0f seconds (see --wait)", seconds(patience)));
  return Meeting{std::move(client->control), token, std::move(client->test)};
}

Meeting meet_server(std::unique_ptr<Launcher>& launcher, const CommandLine& line) {
  const std::string card = exchange_once(launcher, host_mark());
  if (card == kWithdrawn) throw Failure("rank 1 has failed, and has said why");
  const std::vector<std::string_view> parts = split(card, ',');
  if (parts.size() < 3) throw Failure(format(R"(cannot understand rank 1: it sent "%s")", printable(card).c_str()));
  const bool shares_host = parts[0] == host_mark();
  std::vector<std::string> hosts(parts.begin() + 3, parts.end());
  if (shares_host) hosts.insert(hosts.begin(), {"127.0.0.1"});
  if (hosts.empty()) throw Failure("rank 1 is on another host, which has no IP address");
  run_on(shares_host ? client_half(line.cpus) : line.cpus);
  const auto port = static_cast<std::uint16_t>(parse_count(parts[2], 1, UINT16_MAX));
  const char* advice = "Unless rank 1 has said why it failed, open a port in its host's firewall, and name it with -p.";
  return {Control(dial(hosts, port, line.patience, advice), "server"), std::string(parts[1]), std::nullopt};
}

void withdraw(Launcher& launcher) {
  try {
    if (launcher.size() == 2) static_cast<void>(launcher.exchange(kWithdrawn));
  } catch (const std::exception& failure) {
    complain(failure.what());
  }
}

}  // namespace perftest
