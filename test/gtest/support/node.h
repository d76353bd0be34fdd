// The library's objects behind a side: a context and a worker, which sides may share.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "support/side.h"

namespace weft::test {

class OwnedContext {
 public:
  explicit OwnedContext(const std::vector<std::string>& settings);
  OwnedContext(const OwnedContext&) = delete;
  OwnedContext& operator=(const OwnedContext&) = delete;
  ~OwnedContext() { expect_ok(weft_context_destroy(context_)); }

  [[nodiscard]] weft_context_t* get() const { return context_; }

 private:
  weft_context_t* context_ = nullptr;
};

// Lets the sides that share a worker run one at a time, in the order of their ranks.
class Turns {
 public:
  explicit Turns(int sides) : has_left_(sides) {}

  void await(int rank);
  void pass(int rank);
  void leave(int rank);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<bool> has_left_;
  int current_ = 0;
};

// A worker, with the failures that it has reported.
class Node {
 public:
  Node(weft_context_t* context, weft_thread_mode_t mode, Turns* turns);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { destroy_worker(); }

  [[nodiscard]] weft_context_t* context() const { return context_; }
  [[nodiscard]] weft_worker_t* worker() const { return worker_; }
  // Null unless sides share the worker.
  [[nodiscard]] Turns* turns() const { return turns_; }
  [[nodiscard]] std::string describe() const;
  void destroy_worker();

  std::deque<Failure> failures;
  std::function<void(const Failure&)> on_failure;

 private:
  static void record_failure(void* node, weft_endpoint_t* endpoint, weft_status_t status, const char* message);

  weft_context_t* context_;
  weft_worker_t* worker_ = nullptr;
  Turns* turns_;
};

}  // namespace weft::test
