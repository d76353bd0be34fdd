// The server listens on a port. Through the launcher it tells the client "HOST,TOKEN,PORT,ADDRESS,...", where HOST
// is a hash of its host's name, and the client tells it "HOST".
#include "ranks.h"

#include <cstdlib>
#include <functional>
#include <random>

#include "cpus.h"
#include "lobby.h"
#include "tcp.h"
#include "values.h"

namespace perftest {
namespace {

std::string random_token() {
  std::random_device source;
  return format("%08x%08x%08x%08x", source(), source(), source(), source());
}

std::string host_mark() { return format("%zx", std::hash<std::string>()(host_name())); }

Meeting meet_client(std::unique_ptr<Launcher> launcher, std::span<const unsigned> cpus, std::uint16_t port) {
  Descriptor listener = listen_on(port);
  const std::string token = random_token();
  std::string card = format("%s,%s,%u", host_mark().c_str(), token.c_str(), local_port(listener));
  for (const std::string& address : own_addresses()) {
    if (card.size() + address.size() < Launcher::kLongestValue) card += "," + address;
  }
  const bool shares_host = launcher->exchange(card) == host_mark();
  launcher.reset();
  run_on(shares_host ? server_half(cpus) : cpus);
  Client client = await_client(std::move(listener), token);
  return {std::move(client.control), token, std::move(client.test)};
}

Meeting meet_server(std::unique_ptr<Launcher> launcher, std::span<const unsigned> cpus, Duration patience) {
  const std::string card = launcher->exchange(host_mark());
  launcher.reset();
  const std::vector<std::string_view> parts = split(card, ',');
  if (parts.size() < 3) throw Failure(format(R"(cannot understand rank 1: it sent "%s")", printable(card).c_str()));
  const bool shares_host = parts[0] == host_mark();
  std::vector<std::string> hosts(parts.begin() + 3, parts.end());
  if (shares_host) hosts.insert(hosts.begin(), {"127.0.0.1"});
  if (hosts.empty()) throw Failure("rank 1 is on another host, which has no IP address");
  run_on(shares_host ? client_half(cpus) : cpus);
  const auto port = static_cast<std::uint16_t>(parse_count(parts[2], 1, UINT16_MAX));
  return {Control(dial(hosts, port, patience), "server"), std::string(parts[1]), std::nullopt};
}

}  // namespace

// PMI comes first: Hydra may run inside an allocation that has set the variables of PMIx.
std::unique_ptr<Launcher> Launcher::find() {
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has been started
  if (std::getenv("PMI_FD") != nullptr) return connect_pmi();
  return std::getenv("PMIX_RANK") != nullptr ? connect_pmix() : nullptr;
  // NOLINTEND(concurrency-mt-unsafe)
}

Meeting meet(std::unique_ptr<Launcher> launcher, const CommandLine& line) {
  if (launcher->rank() == 0) return meet_server(std::move(launcher), line.cpus, line.patience);
  return meet_client(std::move(launcher), line.cpus, line.port.value_or(0));
}

}  // namespace perftest
