// Takes connections on a worker's port, on the background thread, and lets in those that show its token.
//
// Anything can arrive there. Until its Hello has been checked, a connection costs a descriptor and a few dozen bytes,
// and only for WEFT_CONNECT_TIMEOUT.
#pragma once

#include <list>

#include "ucs/async/acceptor.h"
#include "uct/base/worker.h"
#include "uct/tcp/network.h"

namespace weft::uct::tcp {

class Doorman {
 public:
  // Gets the socket, its device and who is on it. The Welcome is still to be sent.
  using Handler = ucs::Method<void(ucs::Descriptor*, size_t, const Identity*)>;

  Doorman(Worker& worker, const Network& network, Handler handler);
  Status open();
  [[nodiscard]] uint16_t port() const { return port_; }

 private:
  struct Stranger {
    Stranger(Doorman& owner, ucs::Descriptor accepted);
    void read();
    void on_timeout();

    Doorman& doorman;
    ucs::Descriptor socket;
    std::array<std::byte, sizeof(Hello)> hello{};
    size_t length = 0;
    ucs::Watch watch;
    ucs::Timer deadline;
  };

  void on_connection(ucs::Descriptor* socket, Status status);
  Status examine(Stranger& stranger);
  void dismiss(Stranger& stranger, Status status);

  Worker& worker_;
  const Network& network_;
  Handler handler_;
  uint16_t port_ = 0;
  ucs::Acceptor acceptor_;
  std::list<Stranger> strangers_;  // oldest first
};

}  // namespace weft::uct::tcp
