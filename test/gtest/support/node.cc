// Creates and destroys the contexts and workers of a test's sides.
#include "support/node.h"

namespace weft::test {

OwnedContext::OwnedContext(const std::vector<std::string>& settings) { expect_ok(create_context(settings, &context_)); }

weft_status_t create_context(const std::vector<std::string>& settings, weft_context_t** context) {
  std::vector<const char*> list(settings.size() + 1);
  for (std::size_t i = 0; i < settings.size(); ++i) list[i] = settings[i].c_str();
  auto params = blank<weft_context_params_t>();
  params.settings = list.data();
  return weft_context_create(&params, context);
}

void Turns::await(int rank) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return current_ == rank; });
}

void Turns::pass(int rank) {
  const std::lock_guard lock(mutex_);
  do {
    current_ = (current_ + 1) % static_cast<int>(has_left_.size());
  } while (has_left_[current_] && current_ != rank);
  changed_.notify_all();
}

void Turns::leave(int rank) {
  has_left_[rank] = true;  // Only the side whose turn it is reads this.
  pass(rank);
}

Node::Node(weft_context_t* context, weft_thread_mode_t mode, Turns* turns) : context_(context), turns_(turns) {
  auto params = blank<weft_worker_params_t>();
  params.thread_mode = mode;
  params.on_error = &Node::record_failure;
  params.on_error_arg = this;
  expect_ok(weft_worker_create(context, &params, &worker_));
}

std::string Node::describe() const {
  if (worker_ == nullptr) return "(its worker is destroyed)";
  char text[8 * kKiB] = "";
  std::size_t length = sizeof text;
  weft_worker_describe(worker_, text, &length);
  return text;
}

void Node::destroy_worker() {
  expect_ok(weft_worker_destroy(worker_));
  worker_ = nullptr;
}

void Node::record_failure(void* node, weft_endpoint_t* endpoint, weft_status_t status, const char* message) {
  if (*message == '\0' || std::string_view(message) != weft_last_error()) {
    fail(std::string("an error callback was given \"") + message + "\", but the last error is: " + weft_last_error());
  }
  auto* self = static_cast<Node*>(node);
  self->failures.push_back({endpoint, status, message});
  if (self->on_failure) self->on_failure(self->failures.back());
}

}  // namespace weft::test
