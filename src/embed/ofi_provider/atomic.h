// Atomics. One that fetches an aligned integer of 4 or 8 bytes is Weft's own, where Weft has the operation. The rest go
// as a request that the target's provider applies and answers.
#pragma once

#include <cstddef>
#include <span>

#include "object.h"

namespace weft::ofi {

extern fi_ops_atomic atomic_table;

int query_atomic(fid_domain* domain, fi_datatype type, fi_op op, fi_atomic_attr* attr, uint64_t flags);

// The most bytes of elements in one operation.
inline constexpr size_t kAtomicSize = 8192;

// Followed by the operands, then by the values to compare with, as far as the operation has them.
struct AtomicRequest {
  [[nodiscard]] bool has_operands() const { return op != FI_ATOMIC_READ; }

  uint64_t key;
  uint64_t address;
  uint16_t count;
  uint16_t type;
  uint16_t op;
  uint8_t fetches;
  uint8_t compares;
};

// Followed by the old values, if they were asked for and there is no error.
struct AtomicAnswer {
  uint32_t error;
  uint32_t has_gpus;  // whether any region of the target could lie on one
};

// The handlers of kAtomicRequest and kAtomicAnswer. Their argument is the Endpoint.
void on_atomic_request(void* endpoint, const weft_message_t* message);
void on_atomic_answer(void* endpoint, const weft_message_t* message);

// Sends a request or an answer. After WEFT_IN_PROGRESS, Weft still reads the bytes.
weft_status_t send_bytes(weft_endpoint_t* connection, unsigned handler, std::span<std::byte> bytes,
                         weft_completion_t* completion);

}  // namespace weft::ofi
