// Weft for C++17 and later: owning handles and lambdas over weft.h, tag.h and gpu.h, which state the rules.
//
// Set-up throws weft::Error. Operations return their status, as back-pressure is no exception.
// Destroy every Memory and Worker before its Context, and never a Worker from its own callback. A Completion or a
// Receive that is in use must outlive its Worker, whose end cancels it: declare it first.
#pragma once

#include <weft/weft.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace weft {  // NOLINT(modernize-concat-nested-namespaces): C++17 cannot
// Its name changes whenever a struct grows, so that libraries built against different releases share no inline code.
inline namespace v1_0 {

class Error : public std::runtime_error {
 public:
  Error(weft_status_t status, const char* message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] weft_status_t status() const noexcept { return status_; }

 private:
  weft_status_t status_;
};

// Throws for a status below zero, and passes the others on.
inline weft_status_t check(weft_status_t status) {
  if (status >= WEFT_OK) return status;
  const bool has_message = status != WEFT_NO_RESOURCE && status != WEFT_BUSY;
  throw Error(status, has_message ? weft_last_error() : weft_status_string(status));
}

// A parameter or attribute struct with its size set and all else at the default.
template <class Struct>
[[nodiscard]] Struct sized() noexcept {
  Struct value{};
  value.size = sizeof value;
  return value;
}

// A packed address or key.
using Bytes = std::vector<std::byte>;

namespace detail {

template <class Object, auto Destroy>
class Handle {
 public:
  [[nodiscard]] Object* get() const noexcept { return object_.get(); }
  // Gives up ownership.
  [[nodiscard]] Object* release() noexcept { return object_.release(); }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 protected:
  template <class Create, class... Args>
  void create(Create function, Args... args) {
    Object* object = nullptr;
    check(function(args..., &object));
    object_.reset(object);
  }

 private:
  struct Deleter {
    void operator()(Object* object) const noexcept { Destroy(object); }
  };
  std::unique_ptr<Object, Deleter> object_;
};

template <class Object, class Attr>
Attr query(weft_status_t (*function)(Object*, Attr*), Object* object) {
  auto attr = sized<Attr>();
  check(function(object, &attr));
  return attr;
}

template <class Object>
Bytes pack(weft_status_t (*function)(Object*, void*, size_t*), Object* object, std::size_t limit) {
  Bytes bytes(limit);
  check(function(object, bytes.data(), &limit));
  bytes.resize(limit);
  return bytes;
}

template <class Pack>
std::size_t call_pack(void* pack, void* destination, std::size_t length) noexcept {
  return (*static_cast<Pack*>(pack))(destination, length);
}

inline void close_endpoint(weft_endpoint_t* endpoint) noexcept { weft_endpoint_close(endpoint, 0, nullptr); }

}  // namespace detail

// Counts operations in progress and remembers the first error, for one thread:
//   completion.track(worker.retry([&] { return key.get_zcopy(..., &completion); }));
//   worker.wait([&] { return completion.done(); });
//   completion.check();
class Completion : public weft_completion_t {
 public:
  Completion() noexcept : weft_completion_t{&Completion::finish} {}
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  // Takes the result of a call that was given this completion, and passes it on. An error is remembered, but
  // back-pressure is not: that operation must be tried again.
  weft_status_t track(weft_status_t result) noexcept {
    if (result == WEFT_IN_PROGRESS) ++outstanding_;
    if (result < WEFT_NO_RESOURCE) remember(result);
    return result;
  }
  [[nodiscard]] bool done() const noexcept { return outstanding_ == 0; }
  [[nodiscard]] weft_status_t status() const noexcept { return status_; }
  // Throws the first error that an operation ended with.
  void check() const {
    if (status_ != WEFT_OK) throw Error(status_, message_.c_str());
  }

 private:
  static void finish(weft_completion_t* base, weft_status_t status) noexcept {
    auto* self = static_cast<Completion*>(base);
    --self->outstanding_;
    if (status != WEFT_OK) self->remember(status);
  }
  void remember(weft_status_t error) noexcept {
    if (status_ != WEFT_OK) return;
    status_ = error;
    message_ = weft_last_error();
  }

  std::size_t outstanding_ = 0;
  weft_status_t status_ = WEFT_OK;
  std::string message_;
};

// A tagged receive and its outcome, for one thread:
//   check(worker.tag_receive(filter, &piece, 1, &receive));
//   worker.wait([&] { return receive.done(); });
//   const weft_tag_info_t info = receive.take();
class Receive : public weft_receive_t {
 public:
  Receive() noexcept : weft_receive_t{&Receive::finish, nullptr} {}
  Receive(const Receive&) = delete;
  Receive& operator=(const Receive&) = delete;

  [[nodiscard]] bool done() const noexcept { return status_ != WEFT_IN_PROGRESS; }
  [[nodiscard]] weft_status_t status() const noexcept { return status_; }
  // Empty unless a message was matched.
  [[nodiscard]] const std::optional<weft_tag_info_t>& info() const noexcept { return info_; }

  // Once it is done: describes its message, or throws its error. Either way it can then be posted again.
  weft_tag_info_t take() {
    const weft_status_t status = std::exchange(status_, WEFT_IN_PROGRESS);
    const std::optional<weft_tag_info_t> info = std::exchange(info_, std::nullopt);
    if (status == WEFT_OK && info) return *info;
    throw status < WEFT_OK ? Error(status, message_.c_str()) : Error(WEFT_ERR_INVALID, "the receive is not done");
  }

 private:
  static void finish(weft_receive_t* base, weft_status_t status, const weft_tag_info_t* info) noexcept {
    auto* self = static_cast<Receive*>(base);
    self->status_ = status;
    if (info != nullptr) self->info_ = *info;
    if (status != WEFT_OK) self->message_ = weft_last_error();
  }

  weft_status_t status_ = WEFT_IN_PROGRESS;
  std::optional<weft_tag_info_t> info_;
  std::string message_;
};

class Context : public detail::Handle<weft_context_t, weft_context_destroy> {
 public:
  // Each setting is "WEFT_NAME=value".
  explicit Context(const std::vector<std::string>& settings = {}) {
    std::vector<const char*> list;
    list.reserve(settings.size() + 1);
    for (const std::string& setting : settings) list.push_back(setting.c_str());
    list.push_back(nullptr);
    auto params = sized<weft_context_params_t>();
    params.settings = list.data();
    create(weft_context_create, &params);
  }

  [[nodiscard]] std::vector<weft_setting_attr_t> settings() const { return list(weft_context_query_setting); }
  [[nodiscard]] std::vector<weft_device_attr_t> devices() const { return list(weft_context_query_device); }

  // It starts their driver. If there is no GPU, it throws with the reason.
  [[nodiscard]] std::vector<weft_gpu_attr_t> gpus() const { return list(weft_context_query_gpu); }
  [[nodiscard]] weft_memory_type_t type_of(const void* address) const {
    weft_memory_type_t type = WEFT_MEMORY_TYPE_UNKNOWN;
    check(weft_memory_detect(get(), address, &type, nullptr));
    return type;
  }
  void copy(void* to, const void* from, std::size_t length) const { check(weft_memory_copy(get(), to, from, length)); }

 private:
  template <class Attr>
  std::vector<Attr> list(weft_status_t (*function)(weft_context_t*, size_t, Attr*)) const {
    std::vector<Attr> all;
    for (auto attr = sized<Attr>();; all.push_back(attr)) {
      const weft_status_t status = function(get(), all.size(), &attr);
      if (status == WEFT_ERR_NOT_FOUND) return all;
      check(status);
    }
  }
};

class Memory : public detail::Handle<weft_memory_t, weft_memory_release> {
 public:
  Memory() = default;
  // Registers the caller's memory.
  Memory(const Context& context, void* address, std::size_t length, const weft_memory_params_t* params = nullptr) {
    create(weft_memory_register, context.get(), address, length, params);
  }
  [[nodiscard]] static Memory allocate(const Context& context, std::size_t length,
                                       const weft_memory_params_t* params = nullptr) {
    Memory memory;
    memory.create(weft_memory_allocate, context.get(), length, params);
    return memory;
  }

  [[nodiscard]] weft_memory_attr_t query() const { return detail::query(weft_memory_query, get()); }
  [[nodiscard]] void* data() const { return query().address; }
  [[nodiscard]] Bytes pack_key(std::size_t limit = WEFT_PACKED_KEY_MAX) const {
    return detail::pack(weft_memory_pack_key, get(), limit);
  }
};

// A view of an interface, which its worker owns.
class Interface {
 public:
  explicit Interface(weft_interface_t* iface) noexcept : iface_(iface) {}
  [[nodiscard]] weft_interface_t* get() const noexcept { return iface_; }
  [[nodiscard]] weft_interface_attr_t query() const { return detail::query(weft_interface_query, iface_); }
  [[nodiscard]] weft_counters_t counters() const { return detail::query(weft_interface_counters, iface_); }

 private:
  weft_interface_t* iface_;
};

class Worker {
 public:
  using Handler = std::function<void(const weft_message_t&)>;

  Worker(const Context& context, const weft_worker_params_t& params) : state_(std::make_unique<State>()) {
    check(weft_worker_create(context.get(), &params, &state_->worker));
  }
  explicit Worker(const Context& context, weft_thread_mode_t mode = WEFT_THREAD_SINGLE)
      : Worker(context, with_mode(mode)) {}

  [[nodiscard]] weft_worker_t* get() const noexcept { return state_->worker; }
  [[nodiscard]] weft_worker_attr_t query() const { return detail::query(weft_worker_query, get()); }
  [[nodiscard]] weft_gpu_counters_t gpu_counters() const { return detail::query(weft_worker_gpu_counters, get()); }
  [[nodiscard]] Bytes address(std::size_t limit = WEFT_ADDRESS_MAX) const {
    return detail::pack(weft_worker_address, get(), limit);
  }
  [[nodiscard]] std::vector<Interface> interfaces() const {
    std::vector<Interface> all;
    for (weft_interface_t* iface = nullptr; weft_worker_interface(get(), all.size(), &iface) == WEFT_OK;) {
      all.emplace_back(iface);
    }
    return all;
  }
  [[nodiscard]] std::string describe() const {
    std::vector<char> text(4096);
    std::size_t length = text.size();
    while (weft_worker_describe(get(), text.data(), &length) == WEFT_ERR_TOO_LARGE) text.resize(length);
    return text.data();
  }

  // An empty handler removes it. Do not replace a handler that may be running.
  void set_handler(unsigned id, Handler handler) {
    auto owned = handler ? std::make_unique<Handler>(std::move(handler)) : nullptr;
    check(weft_worker_set_handler(get(), id, owned ? &Worker::call_handler : nullptr, owned.get()));
    state_->handlers.at(id) = std::move(owned);
  }

  unsigned progress() const noexcept { return weft_worker_progress(get()); }  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] weft_status_t arm() const noexcept { return weft_worker_arm(get()); }
  void signal() const noexcept { weft_worker_signal(get()); }
  [[nodiscard]] weft_status_t flush(weft_completion_t* completion) const noexcept {
    return weft_worker_flush(get(), 0, completion);
  }
  // Waits for it, and throws if it fails.
  void flush() const { check(weft_worker_flush(get(), WEFT_WAIT, nullptr)); }
  [[nodiscard]] weft_status_t fence() const noexcept { return weft_worker_fence(get(), 0); }

  [[nodiscard]] weft_status_t tag_receive(const weft_tag_filter_t& filter, const weft_iov_t* iov, std::size_t iov_count,
                                          weft_receive_t* receive, unsigned flags = 0) const noexcept {
    return weft_tag_receive(get(), &filter, iov, iov_count, flags, receive);
  }
  [[nodiscard]] weft_status_t tag_receive(weft_claim_t* claim, const weft_iov_t* iov, std::size_t iov_count,
                                          weft_receive_t* receive, unsigned flags = 0) const noexcept {
    return weft_tag_receive_claimed(get(), claim, iov, iov_count, flags, receive);
  }
  [[nodiscard]] weft_status_t tag_cancel(weft_receive_t* receive) const noexcept {
    return weft_tag_cancel(get(), receive);
  }
  // Empty if there is no such message. Throws if the source that it names is lost.
  [[nodiscard]] std::optional<weft_tag_info_t> tag_probe(const weft_tag_filter_t& filter,
                                                         weft_claim_t** claim = nullptr) const {
    weft_tag_info_t info;
    const weft_status_t status = weft_tag_probe(get(), &filter, &info, sizeof info, claim);
    if (status == WEFT_ERR_NOT_FOUND) return std::nullopt;
    check(status);
    return info;
  }

  // Progresses until `done()` holds or throws. False if the time ran out first.
  template <class Condition>
  [[nodiscard]] bool wait_for(std::chrono::nanoseconds timeout, Condition done) const {
    return wait_within(std::max<std::int64_t>(timeout.count(), 0), done);
  }
  template <class Condition>
  void wait(Condition done) const {
    static_cast<void>(wait_within(WEFT_FOREVER, done));
  }

  // Calls `operation()` until it meets no back-pressure, waiting in between. Throws if it fails.
  template <class Operation>
  weft_status_t retry(Operation operation) const {  // NOLINT(modernize-use-nodiscard)
    weft_status_t status = operation();
    if (status == WEFT_NO_RESOURCE) wait([&] { return (status = operation()) != WEFT_NO_RESOURCE; });
    return check(status);
  }

 private:
  // The handlers outlive the worker that calls them, also across a move assignment.
  struct State {
    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() { weft_worker_destroy(worker); }

    weft_worker_t* worker = nullptr;
    std::array<std::unique_ptr<Handler>, WEFT_HANDLER_COUNT> handlers;
  };

  template <class Condition>
  [[nodiscard]] bool wait_within(std::int64_t nanoseconds, Condition& done) const {
    std::exception_ptr thrown;  // it cannot pass through the library
    auto is_over = [&]() noexcept {
      try {
        return thrown || done();
      } catch (...) {
        thrown = std::current_exception();
        return true;
      }
    };
    const auto call = [](void* condition) noexcept { return (*static_cast<decltype(is_over)*>(condition))() ? 1 : 0; };
    const weft_status_t status = weft_worker_wait(get(), call, &is_over, nanoseconds);
    if (thrown) std::rethrow_exception(thrown);
    return status != WEFT_ERR_TIMED_OUT && check(status) == WEFT_OK;
  }
  static weft_worker_params_t with_mode(weft_thread_mode_t mode) noexcept {
    auto params = sized<weft_worker_params_t>();
    params.thread_mode = mode;
    return params;
  }
  static void call_handler(void* handler, const weft_message_t* message) noexcept {
    (*static_cast<Handler*>(handler))(*message);
  }

  std::unique_ptr<State> state_;
};

// Closes gracefully when destroyed, which must come before its worker is.
class Endpoint : public detail::Handle<weft_endpoint_t, detail::close_endpoint> {
 public:
  Endpoint() = default;
  Endpoint(const Worker& worker, const Bytes& address, const weft_endpoint_params_t* params = nullptr) {
    create(weft_connect, worker.get(), address.data(), address.size(), params);
  }

  [[nodiscard]] weft_endpoint_attr_t query() const { return detail::query(weft_endpoint_query, get()); }
  [[nodiscard]] weft_status_t close(weft_completion_t* completion, unsigned flags = 0) noexcept {
    const weft_status_t status = weft_endpoint_close(get(), flags, completion);
    if (status >= WEFT_OK) static_cast<void>(release());
    return status;
  }
  [[nodiscard]] weft_status_t add_pending(weft_pending_t* request) const noexcept {
    return weft_pending_add(get(), request);
  }
  [[nodiscard]] weft_status_t flush(weft_completion_t* completion) const noexcept {
    return weft_endpoint_flush(get(), 0, completion);
  }
  // Waits for it, and throws if it fails.
  void flush() const { check(weft_endpoint_flush(get(), WEFT_WAIT, nullptr)); }
  [[nodiscard]] weft_status_t fence() const noexcept { return weft_endpoint_fence(get(), 0); }

  [[nodiscard]] weft_status_t am_short(unsigned id, const void* data, std::size_t length,
                                       unsigned flags = 0) const noexcept {
    return weft_am_short(get(), id, data, length, flags);
  }
  // `pack(destination, length)` returns the bytes that it wrote.
  template <class Pack>
  [[nodiscard]] weft_status_t am_bcopy(unsigned id, Pack pack, std::size_t length, unsigned flags = 0) const noexcept {
    return weft_am_bcopy(get(), id, detail::call_pack<Pack>, &pack, length, flags);
  }
  [[nodiscard]] weft_status_t am_zcopy(unsigned id, const weft_iov_t* iov, std::size_t iov_count,
                                       weft_completion_t* completion, unsigned flags = 0) const noexcept {
    return weft_am_zcopy(get(), id, iov, iov_count, flags, completion);
  }

  [[nodiscard]] weft_status_t tag_send_short(const weft_envelope_t& envelope, const void* data, std::size_t length,
                                             unsigned flags = 0) const noexcept {
    return weft_tag_send_short(get(), &envelope, data, length, flags);
  }
  [[nodiscard]] weft_status_t tag_send(const weft_envelope_t& envelope, const weft_iov_t* iov, std::size_t iov_count,
                                       weft_completion_t* completion, unsigned flags = 0) const noexcept {
    return weft_tag_send(get(), &envelope, iov, iov_count, flags, completion);
  }
};

// A peer's memory, with the operations on it. It must be destroyed before its worker is, and not be used once its
// endpoint is closed.
class RemoteKey : public detail::Handle<weft_rkey_t, weft_rkey_release> {
 public:
  RemoteKey() = default;
  RemoteKey(const Endpoint& endpoint, const Bytes& packed) : endpoint_(endpoint.get()) {
    create(weft_rkey_unpack, endpoint_, packed.data(), packed.size());
  }
  RemoteKey(const Endpoint& endpoint, std::uint64_t key) : endpoint_(endpoint.get()) {
    create(weft_rkey_from_key, endpoint_, key);
  }

  [[nodiscard]] weft_rkey_attr_t query() const { return detail::query(weft_rkey_query, get()); }

  [[nodiscard]] weft_status_t put_short(const void* data, std::size_t length, std::uint64_t address,
                                        unsigned flags = 0) const noexcept {
    return weft_put_short(endpoint_, data, length, address, get(), flags);
  }
  template <class Pack>
  [[nodiscard]] weft_status_t put_bcopy(Pack pack, std::size_t length, std::uint64_t address,
                                        unsigned flags = 0) const noexcept {
    return weft_put_bcopy(endpoint_, detail::call_pack<Pack>, &pack, length, address, get(), flags);
  }
  [[nodiscard]] weft_status_t put_zcopy(const weft_iov_t* iov, std::size_t iov_count, std::uint64_t address,
                                        weft_completion_t* completion, unsigned flags = 0) const noexcept {
    return weft_put_zcopy(endpoint_, iov, iov_count, address, get(), flags, completion);
  }

  [[nodiscard]] weft_status_t get_short(void* buffer, std::size_t length, std::uint64_t address,
                                        weft_completion_t* completion, unsigned flags = 0) const noexcept {
    return weft_get_short(endpoint_, buffer, length, address, get(), flags, completion);
  }
  // `unpack(data, length)` must live until the get completes.
  template <class Unpack>
  [[nodiscard]] weft_status_t get_bcopy(Unpack& unpack, std::size_t length, std::uint64_t address,
                                        weft_completion_t* completion, unsigned flags = 0) const noexcept {
    const auto call = [](void* arg, const void* data, std::size_t size) noexcept {
      (*static_cast<Unpack*>(arg))(data, size);
    };
    return weft_get_bcopy(endpoint_, call, &unpack, length, address, get(), flags, completion);
  }
  [[nodiscard]] weft_status_t get_zcopy(const weft_iov_t* iov, std::size_t iov_count, std::uint64_t address,
                                        weft_completion_t* completion, unsigned flags = 0) const noexcept {
    return weft_get_zcopy(endpoint_, iov, iov_count, address, get(), flags, completion);
  }

  [[nodiscard]] weft_status_t atomic_post(const weft_atomic_t& atomic, std::uint64_t address,
                                          unsigned flags = 0) const noexcept {
    return weft_atomic_post(endpoint_, &atomic, address, get(), flags);
  }
  [[nodiscard]] weft_status_t atomic_fetch(const weft_atomic_t& atomic, void* result, std::uint64_t address,
                                           weft_completion_t* completion, unsigned flags = 0) const noexcept {
    return weft_atomic_fetch(endpoint_, &atomic, result, address, get(), flags, completion);
  }

 private:
  weft_endpoint_t* endpoint_ = nullptr;
};

}  // namespace v1_0
}  // namespace weft
