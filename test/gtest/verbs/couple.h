// Two workers in one context, which tell of their errors instead of failing the test.
#pragma once

#include "support/harness.h"
#include "support/usage.h"

namespace weft::test {

class Couple {
 public:
  // They use the side's device.
  explicit Couple(const Side& side, std::vector<std::string> settings = {})
      : device_(query(weft_interface_query, interface_of(side)).device), settings_(std::move(settings)) {
    settings_.push_back(std::string("WEFT_TLS=") + side.path().transport);
    settings_.push_back("WEFT_NET_DEVICES=" + device_);
  }
  Couple(const Couple&) = delete;
  Couple& operator=(const Couple&) = delete;
  ~Couple() {
    for (weft_worker_t* worker : workers_) weft_worker_destroy(worker);
    weft_context_destroy(context_);
  }

  // Makes what it lacks, and by default sends enough to make every pool grow. Returns the first error's message, if
  // any.
  std::string exchange(std::size_t length = 400 * kKiB) {
    if (context_ == nullptr && create_context(settings_, &context_) != WEFT_OK) return weft_last_error();
    for (weft_worker_t*& worker : workers_) {
      if (worker == nullptr && weft_worker_create(context_, &kQuiet, &worker) != WEFT_OK) return weft_last_error();
    }
    const auto count = [](void* self, const weft_message_t* message) {
      expect_bytes(data_of(*message), pattern(message->length, 1));
      static_cast<Couple*>(self)->received_ = message->length;
    };
    expect_ok(weft_worker_set_handler(workers_[1], kId, count, this));
    const Bytes address = address_of(workers_[1]);
    weft_endpoint_t* endpoint = nullptr;
    expect_ok(weft_connect(workers_[0], address.data(), address.size(), nullptr, &endpoint));

    Bytes data = pattern(length, 1);
    const weft_iov_t piece = {data.data(), data.size(), nullptr};
    // The last exchange may have left every buffer of a small pool unacknowledged, which is back-pressure.
    const auto send = [&] { return weft_am_zcopy(endpoint, kId, &piece, 1, 0, nullptr); };
    const auto is_error = [](weft_status_t status) { return status < WEFT_OK && status != WEFT_NO_RESOURCE; };
    weft_status_t status = send();
    received_ = 0;
    for (const auto deadline = Clock::now() + kPatience; !is_error(status) && received_ == 0;) {
      if (Clock::now() > deadline) fail("it hangs: " + description_of(workers_[0]) + description_of(workers_[1]));
      for (int i = 0; i < 64; ++i) weft_worker_progress(workers_[0]);  // so that packets pile up at the receiver
      wait_for(workers_[1], 1ms, [&] { return received_ != 0; });
      status = status == WEFT_NO_RESOURCE ? send() : weft_endpoint_fence(endpoint, 0);
    }
    std::string error = is_error(status) ? weft_last_error() : "";
    if (error.empty() && received_ != length) fail("the message has another length");
    expect_accepted(weft_endpoint_close(endpoint, WEFT_CLOSE_FORCE, nullptr));
    return error;
  }

  [[nodiscard]] std::string device() const { return device_.substr(0, device_.find(':')); }

 private:
  static constexpr weft_worker_params_t kQuiet = {sizeof(weft_worker_params_t), WEFT_THREAD_SINGLE,
                                                  [](void*, weft_endpoint_t*, weft_status_t, const char*) {}, nullptr};

  static weft_interface_t* interface_of(const Side& side) {
    weft_interface_t* iface = nullptr;
    expect_ok(weft_worker_interface(side.worker(), 1, &iface));  // the one after self
    return iface;
  }

  std::string device_;
  std::vector<std::string> settings_;
  weft_context_t* context_ = nullptr;
  weft_worker_t* workers_[2] = {};
  std::size_t received_ = 0;
};

}  // namespace weft::test
