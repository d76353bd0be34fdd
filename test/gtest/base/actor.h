// Workers in one process, on the library's own transports, for tests that reach inside them.
#pragma once

#include <gtest/gtest.h>

#include "support/basics.h"
#include "uct/api/catalog.h"
#include "uct/api/entry.h"

namespace weft::test {

// A context whose log can be read.
class Stage {
 public:
  explicit Stage(std::vector<const char*> settings, const uct::Catalog& catalog = uct::catalog());

  [[nodiscard]] uct::Context& context() const { return *context_; }
  [[nodiscard]] std::string log() const;

 private:
  ucs::Descriptor log_;
  std::unique_ptr<uct::Context> context_;
};

// A worker that counts the messages of id 0, and keeps its first error. Its callbacks do not allocate.
class Actor {
 public:
  Actor() = default;
  explicit Actor(const Stage& stage) { expect_ok(open(stage)); }
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  ~Actor() { close(); }

  weft_status_t open(const Stage& stage);
  weft_status_t close() { return weft_worker_destroy(std::exchange(worker, nullptr)); }

  [[nodiscard]] Bytes address() const;
  [[nodiscard]] Bytes address_with_wrong_token() const;
  [[nodiscard]] weft_endpoint_t* connect(View address) const;
  [[nodiscard]] weft_endpoint_t* connect(const Actor& peer) const { return connect(peer.address()); }

  // Connects, and sees a message through.
  weft_endpoint_t* greet(const Actor& peer) const;

  // Progresses this worker alone until an endpoint has failed.
  void expect_failure(weft_status_t status, Words words, Where where = {});

  [[nodiscard]] std::string describe() const { return uct::impl(worker).describe(); }

  weft_worker_t* worker = nullptr;
  std::size_t arrived = 0;
  weft_status_t error = WEFT_OK;
  std::array<char, 1024> why{};
};

void run(std::initializer_list<const Actor*> actors, Condition done, Where where = {});

// Both a completion and a receive.
struct Outcome : weft_completion_t, weft_receive_t {
  Outcome();

  int calls = 0;
  weft_status_t status = WEFT_IN_PROGRESS;
};

// Host memory that is open to every access. Its peers name it by offsets.
class Exposed {
 public:
  Exposed(const Stage& stage, Buffer bytes);
  Exposed(const Stage& stage, std::size_t length);  // allocated by Weft
  Exposed(const Exposed&) = delete;
  Exposed& operator=(const Exposed&) = delete;
  ~Exposed() { weft_memory_release(memory); }

  static weft_memory_params_t params();
  [[nodiscard]] weft_rkey_t* key_for(weft_endpoint_t* endpoint) const;

  weft_memory_t* memory = nullptr;
};

inline weft_iov_t piece_of(Buffer bytes) { return {bytes.data(), bytes.size(), nullptr}; }

}  // namespace weft::test
