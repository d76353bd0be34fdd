// A side's endpoints, handlers and regions.
#include "support/side.h"

#include <list>
#include <map>

#include "support/channel.h"
#include "support/node.h"

namespace weft::test {

using Handler = std::function<void(const weft_message_t&)>;

struct Side::Belongings {
  std::list<Handler> handlers;
  std::map<unsigned, std::deque<Bytes>> inboxes;
  std::list<std::uint64_t> reply_counts;
  std::list<Pages> pages;
  std::list<Storage> storage;
  std::list<Region> regions;
};

namespace {

void call_handler(void* handler, const weft_message_t* message) {
  if (reinterpret_cast<std::uintptr_t>(message->data) % 8 != 0) fail("a message's data is not aligned to 8 bytes");
  (*static_cast<Handler*>(handler))(*message);
}

}  // namespace

weft_memory_params_t params_for(RegionOptions options) {
  return {sizeof(weft_memory_params_t),
          options.access,
          options.flags,
          options.key,
          options.atomics_device,
          WEFT_MEMORY_TYPE_UNKNOWN,
          0};
}

Bytes address_of(weft_worker_t* worker) {
  Bytes address(WEFT_ADDRESS_MAX);
  std::size_t length = address.size();
  expect_ok(weft_worker_address(worker, address.data(), &length));
  address.resize(length);
  return address;
}

Bytes packed_key_of(weft_memory_t* memory) {
  Bytes key(WEFT_PACKED_KEY_MAX);
  std::size_t length = key.size();
  expect_ok(weft_memory_pack_key(memory, key.data(), &length));
  key.resize(length);
  return key;
}

Side::Side(const Path& path, int rank, Node& node, Channel& channel)
    : path_(path), rank_(rank), node_(node), channel_(channel), belongings_(std::make_unique<Belongings>()) {}

Side::~Side() {
  // Newest first, as a region may lie inside an older one.
  for (auto& regions = belongings_->regions; !regions.empty(); regions.pop_back()) regions.back().release();
}

weft_context_t* Side::context() const { return node_.context(); }

weft_worker_t* Side::worker() const { return node_.worker(); }

int Side::resolve(int rank) const {
  if (rank != kPartner) return rank;
  return rank_ == 0 && channel_.sides() > 1 ? 1 : 0;
}

std::uint64_t Side::worker_id(int rank) const {
  std::uint64_t id = 0;
  expect_ok(weft_address_worker_id(address(rank).data(), address(rank).size(), &id));
  return id;
}

weft_counters_t Side::counters() const {
  weft_interface_t* iface = nullptr;
  for (std::size_t index = 0;; ++index) {
    expect_ok(weft_worker_interface(worker(), index, &iface));
    if (query(weft_interface_query, iface).transport == std::string_view(path_.transport)) break;
  }
  return query(weft_interface_counters, iface);
}

Link Side::connect(int rank, Where where) {
  weft_endpoint_t* endpoint = nullptr;
  expect_ok(weft_connect(worker(), address(rank).data(), address(rank).size(), nullptr, &endpoint), where);
  const std::string chosen = query(weft_interface_query, query(weft_endpoint_query, endpoint).iface).transport;
  const std::string expected = resolve(rank) == rank_ ? "self" : path_.transport;
  if (chosen != expected) fail("the endpoint chose " + chosen + " instead of " + expected, where);
  return {*this, endpoint};
}

Link Side::connect_with(const weft_endpoint_params_t& params, Where where) {
  weft_endpoint_t* endpoint = nullptr;
  expect_ok(weft_connect(worker(), address().data(), address().size(), &params, &endpoint), where);
  return {*this, endpoint};
}

Link Side::connect_counting_replies(Where where) {
  // Sides may share a worker, and so this handler: the endpoint tells whose reply it is.
  handle(kReplyId, [where](const weft_message_t& message) {
    auto& replies = *static_cast<std::uint64_t*>(query(weft_endpoint_query, message.reply).user_data);
    expect_bytes(data_of(message), bytes_of(replies), where);
    ++replies;
  });
  return connect_with({sizeof(weft_endpoint_params_t), nullptr, &belongings_->reply_counts.emplace_back(), 0}, where);
}

void Side::handle(unsigned id, Handler handler) {
  Handler& kept = belongings_->handlers.emplace_back(std::move(handler));
  expect_ok(weft_worker_set_handler(worker(), id, call_handler, &kept));
}

void Side::listen(unsigned id) {
  handle(id, [id, &inbox = belongings_->inboxes[id]](const weft_message_t& message) {
    if (message.id != id) fail("handler " + std::to_string(id) + " got a message for " + std::to_string(message.id));
    inbox.emplace_back(data_of(message).begin(), data_of(message).end());
  });
}

Bytes Side::receive(unsigned id, Where where) {
  std::deque<Bytes>& inbox = belongings_->inboxes.at(id);
  until([&] { return !inbox.empty(); }, where);
  Bytes message = std::move(inbox.front());
  inbox.pop_front();
  return message;
}

void Side::receive_numbers(std::uint64_t count, unsigned id, Where where) {
  for (std::uint64_t number = 0; number < count; ++number) expect_bytes(receive(id, where), bytes_of(number), where);
}

void Side::echo() {
  handle(kId, [this](const weft_message_t& got) { Link(*this, got.reply).send_or_queue(data_of(got), kReplyId); });
}

std::size_t Side::unread(unsigned id) const { return belongings_->inboxes.at(id).size(); }

Link Side::hold_reply(unsigned id, Where where) {
  weft_endpoint_t* reply = nullptr;
  handle(id, [&](const weft_message_t& message) {
    expect_ok(weft_endpoint_hold(message.reply), where);
    expect_ok(weft_worker_set_handler(worker(), id, nullptr, nullptr));
    reply = message.reply;
  });
  until([&] { return reply != nullptr; }, where);
  return {*this, reply};
}

Region& Side::make_region(std::size_t length, RegionOptions options) {
  if (path_.backing == Backing::kRegistered) {
    if (path_.remote != kHost) return enrol(belongings_->storage.emplace_back(path_.remote, length).bytes(), options);
    return enrol(belongings_->pages.emplace_back(length).bytes(), options);
  }
  weft_memory_params_t params = params_for(options);
  params.type = path_.remote;
  if (path_.remote != kHost) free_on_gpu(allocate_on_gpu(path_.remote, 1));  // so that the tests know of the GPU too
  weft_memory_t* memory = nullptr;
  expect_ok(weft_memory_allocate(context(), length, &params, &memory));
  return belongings_->regions.emplace_back(memory);
}

Region& Side::enrol(Buffer bytes, RegionOptions options) {
  const weft_memory_params_t params = params_for(options);
  weft_memory_t* memory = nullptr;
  expect_ok(weft_memory_register(context(), bytes.data(), bytes.size(), &params, &memory));
  return belongings_->regions.emplace_back(memory);
}

weft_memory_t* Side::enrol_address_space() {
  const weft_memory_params_t params = params_for({.flags = WEFT_MEMORY_UNPINNED});
  weft_memory_t* everything = nullptr;
  expect_ok(weft_memory_register(context(), nullptr, SIZE_MAX, &params, &everything));
  return everything;
}

Region& Side::expose(const Bytes& contents, RegionOptions options) {
  Region& region = make_region(contents.size(), options);
  overwrite(region.bytes, contents);
  offer(region.memory);
  return region;
}

Region& Side::expose(std::size_t length, RegionOptions options) {
  Region& region = make_region(length, options);
  offer(region.memory);
  return region;
}

void Side::offer(weft_memory_t* memory) {
  for (int rank = 0; rank < channel_.sides(); ++rank) {
    if (rank != rank_ || channel_.sides() == 1) tell_bytes(packed_key_of(memory), rank);
  }
}

Remote Side::attach(int rank, Where where) {
  const Bytes key = hear_bytes(rank, kProgressing, where);
  return connect(rank, where).unpack(key, where);
}

void Side::destroy_worker() { node_.destroy_worker(); }

}  // namespace weft::test
