// Takes connections from a listening socket, and copes with running out of descriptors.
#pragma once

#include "ucs/async/event_loop.h"
#include "ucs/sys/log.h"

namespace weft::ucs {

class Acceptor {
 public:
  // With an error, the connection took the last descriptor and last_error() says so: tell the peer, and drop it.
  using Handler = Method<void(Descriptor*, Status)>;

  Acceptor(EventLoop& loop, const Log& log, Handler handler);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  // The socket must not block. Nor will those that are accepted.
  Status start(Descriptor listener);

 private:
  void accept_waiting();
  Status accept_one(Status verdict);
  void resume();

  const Log& log_;
  Handler handler_;
  Descriptor listener_;
  Descriptor spare_;  // given up to make room for a connection that must be refused
  Watch watch_;
  Timer pause_;
  bool warned_ = false;
};

}  // namespace weft::ucs
