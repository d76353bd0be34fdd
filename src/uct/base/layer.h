// The hook for a layer above the transports, which has frame types of its own on every link.
//
// Its frames take no credit, so it must be able to take whatever comes. All calls are made with the worker's lock held.
#pragma once

#include <memory>
#include <string>

#include "ucs/datastruct/memo.h"
#include "uct/base/common.h"
#include "uct/base/frames.h"

namespace weft::uct {

// What the layer keeps for one endpoint, once it needs anything. The endpoint owns it.
class LayerPart {
 public:
  virtual ~LayerPart() = default;

  // Sends what the link had no room for.
  virtual void pump() = 0;

  // Lets a transport receive kLayerData in place: where some of the next bytes go, then how many went there.
  virtual Result<MutableBytes> data_room(size_t length) = 0;
  virtual void on_data_placed(size_t length) = 0;

  [[nodiscard]] virtual bool has_exposed_buffers() const = 0;  // to the peer's gets and puts
  [[nodiscard]] virtual bool is_waiting() const = 0;
  [[nodiscard]] virtual bool is_at_rest() const = 0;
  [[nodiscard]] virtual std::string describe() const = 0;
};

// One for each worker.
class Layer {
 public:
  using Factory = std::unique_ptr<Layer> (*)(Worker& worker);

  virtual ~Layer() = default;

  // From progress, so it may run a callback. False asks for a pause, as Endpoint::receive does.
  virtual bool receive(Endpoint& endpoint, FrameType type, Bytes frame) = 0;

  // The user has given up the handle, though the link may go on for a while.
  virtual void on_close(Endpoint& endpoint) = 0;

  // The link is gone. The layer finishes every operation that it has on the endpoint.
  virtual void on_end(Endpoint& endpoint, const ucs::Failure& cause) = 0;

  // Writes down what it has for an endpoint that is to lie dormant, or makes that again.
  virtual void transcribe(Endpoint& endpoint, ucs::Memo& memo) = 0;

  // The worker is being destroyed, and will still run what is scheduled.
  virtual void abandon() = 0;

  // About twice a second, on the background thread.
  virtual void tick(Time time) = 0;

  // Whole lines, for whoever is looking into a hang.
  [[nodiscard]] virtual std::string describe() const = 0;
};

}  // namespace weft::uct
