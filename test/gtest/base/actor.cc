// Opens, connects and drives the workers of a test.
#include "base/actor.h"

#include <sys/mman.h>

#include <fstream>

namespace weft::test {
namespace {

std::string path_of(const ucs::Descriptor& file) { return "/proc/self/fd/" + std::to_string(file.get()); }

void note(Outcome& outcome, weft_status_t status) {
  ++outcome.calls;
  outcome.status = status;
}

}  // namespace

Stage::Stage(std::vector<const char*> settings, const uct::Catalog& catalog) : log_(memfd_create("log", MFD_CLOEXEC)) {
  const std::string log_file = "WEFT_LOG_FILE=" + path_of(log_);
  settings.insert(settings.end(), {log_file.c_str(), nullptr});
  auto context = uct::Context::create(catalog, settings.data());
  if (!context.ok()) fail(ucs::last_error());
  context_ = std::move(*context);
}

std::string Stage::log() const {
  std::string text;
  std::ifstream file(path_of(log_));
  std::getline(file, text, '\0');
  return text;
}

weft_status_t Actor::open(const Stage& stage) {
  auto params = blank<weft_worker_params_t>();
  params.on_error_arg = this;
  params.on_error = [](void* arg, weft_endpoint_t*, weft_status_t status, const char* message) {
    Actor& self = *static_cast<Actor*>(arg);
    if (self.error != WEFT_OK) return;
    self.error = status;
    std::snprintf(self.why.data(), self.why.size(), "%s", message);
  };
  if (const weft_status_t status = weft_worker_create(&stage.context(), &params, &worker); status != WEFT_OK)
    return status;
  const auto count = [](void* self, const weft_message_t*) { ++static_cast<Actor*>(self)->arrived; };
  return weft_worker_set_handler(worker, 0, count, this);
}

Bytes Actor::address() const {
  Bytes packed(WEFT_ADDRESS_MAX);
  std::size_t length = packed.size();
  expect_ok(weft_worker_address(worker, packed.data(), &length));
  packed.resize(length);
  return packed;
}

Bytes Actor::address_with_wrong_token() const {
  uct::PathList paths;
  for (const auto& iface : uct::impl(worker).interfaces()) iface->add_paths(paths);
  uct::Identity identity = uct::impl(worker).identity();
  identity.token[0] ^= 1;
  Bytes packed(WEFT_ADDRESS_MAX);
  packed.resize(*uct::pack_address(identity, paths, std::as_writable_bytes(std::span(packed))));
  return packed;
}

weft_endpoint_t* Actor::connect(View address) const {
  weft_endpoint_t* endpoint = nullptr;
  expect_ok(weft_connect(worker, address.data(), address.size(), nullptr, &endpoint));
  return endpoint;
}

weft_endpoint_t* Actor::greet(const Actor& peer) const {
  weft_endpoint_t* endpoint = connect(peer);
  const std::size_t before = peer.arrived;
  expect_ok(weft_am_short(endpoint, 0, nullptr, 0, 0));
  run({this, &peer}, [&] { return peer.arrived != before; });
  return endpoint;
}

void Actor::expect_failure(weft_status_t status, Words words, Where where) {
  const auto has_failed = [&] { return error != WEFT_OK; };
  run({this}, has_failed, where);
  expect_words(why.data(), words, where);
  expect_status(std::exchange(error, WEFT_OK), status, where);
}

void run(std::initializer_list<const Actor*> actors, Condition done, Where where) {
  for (const auto deadline = Clock::now() + kPatience; !done();) {
    if (Clock::now() > deadline) fail("it did not happen", where);
    unsigned events = 0;
    for (const Actor* actor : actors) events += weft_worker_progress(actor->worker);
    if (events == 0) nap(20us);
  }
}

Outcome::Outcome()
    : weft_completion_t{[](weft_completion_t* self, weft_status_t end) { note(*static_cast<Outcome*>(self), end); }},
      weft_receive_t{[](weft_receive_t* self, weft_status_t end, const weft_tag_info_t*) {
                       note(*static_cast<Outcome*>(self), end);
                     },
                     nullptr} {}

Exposed::Exposed(const Stage& stage, Buffer bytes) {
  const weft_memory_params_t open = params();
  expect_ok(weft_memory_register(&stage.context(), bytes.data(), bytes.size(), &open, &memory));
}

Exposed::Exposed(const Stage& stage, std::size_t length) {
  const weft_memory_params_t open = params();
  expect_ok(weft_memory_allocate(&stage.context(), length, &open, &memory));
}

weft_memory_params_t Exposed::params() {
  auto open = blank<weft_memory_params_t>();
  open.access = WEFT_ACCESS_ALL;
  open.flags = WEFT_MEMORY_ZERO_BASED;
  return open;
}

weft_rkey_t* Exposed::key_for(weft_endpoint_t* endpoint) const {
  std::array<std::byte, WEFT_PACKED_KEY_MAX> packed;
  std::size_t length = packed.size();
  expect_ok(weft_memory_pack_key(memory, packed.data(), &length));
  weft_rkey_t* key = nullptr;
  expect_ok(weft_rkey_unpack(endpoint, packed.data(), length, &key));
  return key;
}

}  // namespace weft::test
