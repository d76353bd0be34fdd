// Asks libfabric for the most that Weft can use, and then for less.
#include "uct/ofi/survey.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstdlib>

#include "ucs/sys/checksum.h"
#include "ucs/sys/text.h"
#include "uct/base/settings.h"
#include "uct/ofi/ofi.h"

namespace weft::uct::ofi {
namespace {

// The providers whose peers Weft's own transports reach too, best first.
constexpr auto kSoftware = std::to_array<std::string_view>(
    {"verbs", "psm3", "ucx", "tcp", "net", "sockets", "udp", "shm", "sm2", "lpp", "lnx"});
constexpr auto kFabrics = std::to_array<std::string_view>({"cxi", "efa", "gni", "opx", "psm2", "usnic"});

constexpr std::array<uint64_t, 3> kCapsToTry{FI_MSG | FI_RMA | FI_ATOMIC, FI_MSG | FI_RMA, FI_MSG};

// libfabric's OFI_GETINFO_HIDDEN, which is not in its headers: it also gives the providers that FI_PROVIDER leaves out.
constexpr uint64_t kEvenHidden = uint64_t{1} << 60;

std::string process_filter() {
  const char* value = std::getenv("FI_PROVIDER");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

// Null if there is nothing.
Info ask(uint64_t caps, const std::string& provider, uint64_t flags) {
  const Info hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  hints->caps = caps;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = (caps & FI_RMA) != 0 ? FI_DELIVERY_COMPLETE : 0;
  hints->domain_attr->threading = FI_THREAD_SAFE;  // any thread registers memory
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
  if (!provider.empty()) hints->fabric_attr->prov_name = strdup(provider.c_str());
  fi_info* found = nullptr;
  const uint32_t version =
      std::min<uint32_t>(fi_version(), FI_VERSION(1, 18));  // below that, older EFA cards do no RDMA
  return Info(fi_getinfo(version, nullptr, nullptr, flags, hints.get(), &found) == 0 ? found : nullptr);
}

auto merits_of(const Offer& offer) {
  return std::array{offer.has(FI_RMA), offer.provider() == offer.core, offer.has(FI_ATOMIC),
                    !offer.ip || offer.ip->family() == AF_INET};
}

// Keeps the best offer for each name. `provider` may be empty, for all.
void collect(const std::string& provider, std::vector<Offer>& offers) {
  // MPICH can be given Weft's own provider only by a filter that hides all the others. One that is layered over another
  // cannot be opened while that is hidden.
  const bool are_hidden = ucs::to_lower(process_filter()) == "weft";
  for (const uint64_t caps : kCapsToTry) {
    const Info list = ask(caps, provider, are_hidden ? kEvenHidden : 0);
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
      Offer offer(*info);
      if (offer.core == "weft" || (offer.ip && offer.ip->is_link_local_v6())) continue;
      if (are_hidden && offer.provider() != offer.core) continue;
      const auto rival = std::ranges::find(offers, offer.name, &Offer::name);
      if (rival == offers.end()) {
        offers.push_back(std::move(offer));
      } else if (merits_of(offer) > merits_of(*rival)) {
        *rival = std::move(offer);
      }
    }
  }
}

void note_slot(const Offer& offer, ucs::Topology& topology) {
  const fid_nic* card = offer.info->nic;
  if (card == nullptr || card->bus_attr == nullptr || card->bus_attr->bus_type != FI_BUS_PCI) return;
  const fi_pci_attr& slot = card->bus_attr->attr.pci;
  topology.add_device(offer.name, {slot.domain_id, slot.bus_id, slot.device_id, slot.function_id});
}

bool lists(const ucs::NameList& list, std::string_view name) { return std::ranges::count(list.names, name) != 0; }

Status explain_absence(const Context& context) {
  std::vector<Offer> offers;
  collect("", offers);
  std::vector<std::string> found;
  for (const Offer& offer : offers) {
    if (std::ranges::count(found, offer.core) == 0) found.push_back(offer.core);
  }
  const ucs::Settings::Entry& wanted = context.settings().entry(kProviders);
  const std::string filter = process_filter();
  return fail(Status::kNoDevice,
              "libfabric %u.%u has no provider for %s=%s%s with thread-safe, reliable messages (FI_EP_RDM) and no "
              "demand that Weft does not know; it has %s",
              FI_MAJOR(fi_version()), FI_MINOR(fi_version()), kProviders.name,
              ucs::printable(wanted.given.value).c_str(),
              filter.empty() ? "" : (" and FI_PROVIDER=" + ucs::printable(filter)).c_str(),
              found.empty() ? "none" : ucs::join(found, ", ").c_str());
}

// Empty if it is to be used, given the first that is. Each device costs every worker an endpoint and its buffers.
std::string objection_to(const Offer& offer, const std::vector<Offer>& chosen, const Context& context) {
  const ucs::NameList& providers = context.settings().get(kProviders);
  const ucs::NameList& devices = context.settings().get(kNetDevices);
  if (providers.denies && lists(providers, offer.core)) return std::string("left out by ") + kProviders.name;
  if (!context.selection().device_objection(offer.name).empty()) return "";  // the context says so
  if (!devices.denies && lists(devices, ucs::to_lower(offer.name))) return "";
  if (offer.rank != 0 && !is_asked_for(context)) return "Weft's own transports reach its peers: name ofi in WEFT_TLS";
  if (chosen.empty()) return "";
  if (providers.denies && offer.core != chosen.front().core) {
    return chosen.front().core + " is preferred: see " + kProviders.name;
  }
  const bool is_needless = offer.is_local() && devices.denies && offer.core == chosen.back().core;
  return is_needless ? chosen.back().name + " reaches its peers too" : "";
}

}  // namespace

Offer::Offer(const fi_info& found) : info(fi_dupinfo(&found)) {
  if (!info) throw std::bad_alloc();
  info->tx_attr->op_flags = 0;  // each request has its own
  core = ucs::to_lower(provider().substr(0, provider().find(';')));
  // Otherwise it runs libfabric's shm underneath, and then gives no wait descriptor.
  if (core == "efa") info->caps = (info->caps | FI_REMOTE_COMM) & ~FI_LOCAL_COMM;
  name = std::string(info->domain_attr->name != nullptr ? info->domain_attr->name : core) + ":" + core;
  ip = ip_in(info->src_addr);
  const auto* place = std::ranges::find(kSoftware, core);
  rank = place == kSoftware.end() ? 0 : place - kSoftware.begin() + 1;
}

std::optional<ucs::IpAddress> Offer::ip_in(const void* address) const {
  const uint32_t format = info->addr_format;
  if (address == nullptr || (format != FI_SOCKADDR && format != FI_SOCKADDR_IN && format != FI_SOCKADDR_IN6)) return {};
  return ucs::IpAddress::from_sockaddr(static_cast<const sockaddr*>(address));
}

bool Offer::is_local() const {
  return ip ? *ip == ucs::IpAddress::loopback(ip->family()) : core == "shm" || core == "sm2";
}

std::string Offer::describe() const {
  return ucs::format("provider %s of libfabric %u.%u%s%s", info->fabric_attr->prov_name, FI_MAJOR(fi_version()),
                     FI_MINOR(fi_version()), ip ? (", " + ip->text()).c_str() : "", has(FI_RMA) ? "" : ", without RMA");
}

Result<std::vector<Offer>> survey(Context& context) {
  const ucs::NameList& providers = context.settings().get(kProviders);
  std::vector<Offer> offers;
  for (const std::string& provider : providers.denies ? std::vector<std::string>{""} : providers.names) {
    collect(provider, offers);
  }
  if (offers.empty()) return explain_absence(context);
  std::ranges::stable_sort(offers, {}, [](const Offer& offer) { return std::pair(offer.rank, offer.is_local()); });

  std::vector<Offer> chosen;
  for (Offer& offer : offers) {
    note_slot(offer, context.topology());
    const DeviceInfo device{.transport = "ofi",
                            .device = offer.name,
                            .unusable = objection_to(offer, chosen, context),
                            .network = true,
                            .detail = offer.describe()};
    if (context.add_device(device)) chosen.push_back(std::move(offer));
  }
  return chosen;
}

uint16_t code_of_provider(std::string_view provider) { return ucs::checksum(std::as_bytes(std::span(provider))); }

std::string provider_with_code(uint16_t code) {
  for (const std::span<const std::string_view> cores : {std::span(kSoftware.data(), kSoftware.size()), {kFabrics}}) {
    for (const std::string_view core : cores) {
      for (const char* layer : {"", ";ofi_rxm", ";ofi_rxd"}) {
        if (std::string name = std::string(core) + layer; code_of_provider(name) == code) return name;
      }
    }
  }
  return "another";
}

}  // namespace weft::uct::ofi
