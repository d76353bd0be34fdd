// A completion queue: the operations that have ended, in that order, whether well or not.
#pragma once

#include "operation.h"
#include "waitable.h"

namespace weft::ofi {

class CompletionQueue : public Object<CompletionQueue, fid_cq>, public Waitable {
 public:
  CompletionQueue(Domain& owner, fi_cq_attr& attr, void* context);

  // With the domain's lock held.
  void push(Operation& operation) {
    ended_.push_back(operation);
    notify();
  }

  ssize_t read(void* entries, size_t count, fi_addr_t* sources);
  ssize_t wait_and_read(void* entries, size_t count, fi_addr_t* sources, int timeout);
  ssize_t read_error(fi_cq_err_entry& entry);
  int signal();
  int try_wait();
  int control(int command, void* argument) { return describe_wait_object(command, argument); }

 private:
  ssize_t take(void* entries, size_t count, fi_addr_t* sources);
  template <class Entry>
  size_t take_as(void* entries, size_t count, fi_addr_t* sources);

  OperationList ended_;
  fi_cq_format format_;
  std::atomic<unsigned> signals_ = 0;
  std::atomic<unsigned> signals_heard_ = 0;
  std::array<char, kErrorTextSize> error_text_{};  // for a caller that brings no buffer
};

}  // namespace weft::ofi
