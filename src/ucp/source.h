// An endpoint as receives name it.
#pragma once

#include "ucp/common.h"

namespace weft::ucp {

struct Source : ListNode<Source> {  // in one of its SourceWatch's lists, until the peer is lost
  explicit Source(Channel& owner) : channel(owner) {}

  [[nodiscard]] bool is_awaited() const { return receives != 0 || probed; }

  Channel& channel;
  size_t receives = 0;  // that are posted
  bool probed = false;  // in vain, lately
  bool in_doubt = false;
  bool lost = false;
};

}  // namespace weft::ucp
