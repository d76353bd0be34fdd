// An operation that outlasts the call that started it.
#pragma once

#include <memory>

#include "uct/base/frames.h"
#include "uct/base/gpu/owners.h"
#include "uct/base/pieces.h"

namespace weft::uct {

// The flushes that one weft_worker_flush started. Its completion runs with the last of them.
struct FlushGroup {
  weft_completion_t* completion = nullptr;
  size_t remaining = 0;
  ucs::Failure failure;
};

struct InIssueOrder;  // its endpoint's unfinished operations
struct InStage;       // whichever queue it waits in: to be sent, for an answer, for its callback

struct Operation : ListNode<InIssueOrder>, ListNode<InStage> {
  enum class Kind : uint8_t {
    kMessage,
    kPut,
    kGet,
    kAtomic,
    kFlush,
    kFence,    // the flush that a fence waits for
    kEnquiry,  // asks the peer to describe a key
    kDrain,    // waits for the native puts that have reported done
  };

  Operation(Endpoint& owner, Kind what, weft_completion_t* on_done)
      : endpoint(owner), kind(what), completion(on_done) {}

  [[nodiscard]] bool sends_data() const { return kind == Kind::kMessage || kind == Kind::kPut; }
  [[nodiscard]] bool is_flush() const { return kind == Kind::kFlush || kind == Kind::kFence; }
  [[nodiscard]] bool is_internal() const { return kind >= Kind::kFence; }

  // Whether a frame sent later could take effect first: a target reads for a get only when it has room to answer.
  [[nodiscard]] bool can_be_overtaken() const { return native || kind == Kind::kGet; }

  void on_landed();

  Endpoint& endpoint;
  Kind kind;
  bool native = false;
  bool needs_header = false;    // still
  bool needs_answer = false;    // still
  bool awaits_landing = false;  // and nothing else
  weft_completion_t* completion;
  FlushGroup* group = nullptr;
  RemoteKey* key = nullptr;  // of an enquiry, unless it was released meanwhile

  RangeHeader range{};   // for a header that is sent later; a message has its id for the key
  weft_atomic_t atomic;  // of a native one

  weft_unpack_t unpack = nullptr;
  void* unpack_arg = nullptr;
  ucs::Failure failure;
  Pieces data;
  LandingPtr landing;  // for data in GPU memory: if that is written, or copied directly
  OutflowPtr outflow;  // if it is read and staged
};

struct RetireOperation {
  void operator()(Operation* operation) const;
};

using OperationPtr = std::unique_ptr<Operation, RetireOperation>;

}  // namespace weft::uct
