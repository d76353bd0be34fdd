// Finds what libfabric offers, and chooses from it.
#pragma once

#include <rdma/fabric.h>

#include <optional>

#include "ucs/sys/inet.h"
#include "uct/base/context.h"

namespace weft::uct::ofi {

struct FreeInfo {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

// One provider's way to use one domain.
struct Offer {
  explicit Offer(const fi_info& found);

  [[nodiscard]] bool has(uint64_t caps) const { return (info->caps & caps) == caps; }
  [[nodiscard]] bool demands(int memory_mode) const { return (info->domain_attr->mr_mode & memory_mode) != 0; }
  [[nodiscard]] std::string_view provider() const { return info->fabric_attr->prov_name; }  // as "tcp;ofi_rxm"
  [[nodiscard]] std::optional<ucs::IpAddress> ip_in(const void* address) const;
  [[nodiscard]] bool is_local() const;  // it reaches only its own network namespace
  [[nodiscard]] std::string describe() const;

  Info info;
  std::string core;  // "tcp"
  std::string name;  // "eth0:tcp"
  std::optional<ucs::IpAddress> ip;
  size_t rank;  // zero for a fabric that only libfabric reaches
};

// Tells the context of every device, and gives those that are to be used.
Result<std::vector<Offer>> survey(Context& context);

// A provider's name in an address, and back. Only well-known ones come back.
uint16_t code_of_provider(std::string_view provider);
std::string provider_with_code(uint16_t code);

}  // namespace weft::uct::ofi
