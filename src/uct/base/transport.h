// What a transport supplies. self/ is the smallest example.
//
//   Transport     its entry in the catalog
//   Driver        one for each context: finds devices and opens interfaces
//   Interface     one for each worker and device: address, connect, poll, arm
//   Link          one for each endpoint: carries frames
//   MemoryDomain  optional: what native put, get and atomics need of registered memory
//
// Interfaces and links are called with their worker's lock held, and need no locking of their own.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ucs/config/setting.h"
#include "ucs/datastruct/memo.h"
#include "ucs/datastruct/ring.h"
#include "uct/base/address.h"
#include "uct/base/common.h"
#include "uct/base/counters.h"
#include "uct/base/envelope.h"
#include "uct/base/frames.h"
#include "uct/base/pieces.h"

namespace weft::uct {

// A link that writes its frames into a ring can offer that ring, and then a message of a few bytes costs no call at
// all.
struct ExpressLane {
  static constexpr uint32_t kTagBase = 1 << 16;  // a record's tag is this plus the frame's type

  ucs::RingWriter writer;

  const std::atomic<uint64_t>* bell = nullptr;  // while this is not zero, Link::notify must follow each record
};

// A reliable, ordered, two-way stream of frames between two endpoints. Its interface owns it.
class Link {
 public:
  // Room for a frame, aligned to 8 bytes; commit follows before any other call, or never. Null is back-pressure: the
  // link calls Endpoint::on_writable when it is worth trying again, or Endpoint::on_failure.
  virtual std::byte* reserve(size_t length) = 0;

  // Sends the first `length` bytes of that room. They must reach the peer without any further call, even with `more`.
  virtual void commit(FrameType type, size_t length, bool more) = 0;

  // Reserve, copy and commit in one.
  virtual bool send(FrameType type, Bytes frame, bool more);

  // Sends a data frame of at most max_piece bytes. Returns how many it took; zero is back-pressure.
  virtual size_t send_data(FrameType type, Bytes data);

  // Only for a link with an express lane.
  virtual void notify() {}

  // The endpoint's last call. The link lets go of every operation's buffer before it returns, still delivers what was
  // committed, and is freed by its interface.
  virtual void close() = 0;

  // Just before close, if the peer may be moving data to or from a buffer that is about to be given back. Then close
  // returns only once the peer can no longer take such a transfer for a success.
  virtual void recall() {}

  // Fails if the peer is known to be gone. Only links that write to a peer without its help need this.
  virtual Status check_peer() { return Status::kOk; }

  // Fills in what the key allows natively. kInProgress asks for another call, after Worker::note_handshake.
  virtual Status attach(RemoteKey& /*key*/) { return Status::kOk; }

  // A native zcopy put, get or atomic on memory that is not mapped. `iov` lasts only for the call. After kInProgress,
  // it calls Endpoint::on_transferred. Either way, kUnsupported has a zcopy operation emulated instead.
  virtual Status transfer(Operation& /*operation*/, Iov /*iov*/, RemoteKey& /*key*/, uint64_t /*address*/) {
    return Status::kUnsupported;
  }

  // Native short and bcopy puts on memory that is not mapped. They must reach the peer without any further call.
  virtual Status put(Bytes /*data*/, const RemoteKey& /*key*/, uint64_t /*address*/, bool /*more*/) {
    return Status::kUnsupported;
  }
  virtual Result<size_t> put(const Copier<weft_pack_t>& /*pack*/, const RemoteKey& /*key*/, uint64_t /*address*/,
                             bool /*more*/) {
    return Status::kUnsupported;
  }

  // Like a transfer that ends once the puts above have arrived. It meets no back-pressure.
  virtual Status drain(Operation& /*operation*/) { return Status::kOk; }

  // Whether it has refused a frame, and had no room since.
  [[nodiscard]] virtual bool is_full() const = 0;

  // Only where its interface has dormancy: whether nothing is under way, so that a memo could take its place; and a
  // number that frames change, which is zero only until the peer knows of the link.
  [[nodiscard]] virtual bool is_at_rest() const { return false; }
  [[nodiscard]] virtual uint32_t usage() const { return 0; }

  // Its state, in a few words for a person who is looking into a hang.
  [[nodiscard]] virtual std::string describe() const = 0;

 protected:
  ~Link() = default;

  Endpoint* endpoint_ = nullptr;  // set once an endpoint has the link; close() clears it
  ExpressLane express_;
  uint32_t max_frame_ = 0;  // where the way to the peer takes less than the interface

 private:
  friend class Endpoint;
  friend class EndpointHandle;
};

// What every transport says of a peer that it knows to have died, and of one that has said goodbye.
Status peer_process_ended();
Status peer_has_closed();

// Fails, naming both, unless a peer's is kWireVersion.
Status check_wire_version(uint16_t version);

// Fails, naming the frame.
Status malformed(FrameType type, Bytes frame);

// The body of a refusal, in a frame or in a transport's own handshake: as much as fits of the cause in last_error().
void write_refusal(ByteWriter& writer, Status status);

// Records the peer's reason, and returns a status that is fit to pass on.
Status read_refusal(Bytes body);

class Interface : public weft_interface {
 public:
  struct Properties {
    [[nodiscard]] uint32_t device_operations() const {
      return native_registered | (has_atomics ? uint32_t{WEFT_OP_ATOMIC} : 0);
    }

    const char* transport;
    std::string device;
    size_t max_frame;  // at least kSmallestMaxFrame
    size_t max_piece;  // of a long transfer
    uint32_t native_allocated = 0;
    uint32_t native_registered = 0;
    double latency;
    double bandwidth;
    // With another process: two cores copy frames at once, and even an unused link notices the end of its peer.
    bool shared_memory = false;
    bool is_network = false;
    bool is_last_resort = false;  // whatever its figures say
    bool has_atomics = false;
    bool gets_outlive_close = false;  // a get may go on reading though its target has closed the link
    bool has_dormancy = false;        // see dormancy.h; not with native operations, as no fence wakes an endpoint
  };

  Interface(Worker& worker, Properties properties) : worker_(worker), properties_(std::move(properties)) {}
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;

  // Adds this interface's paths to its worker's address, the most useful first.
  virtual void add_paths(PathList& paths) const = 0;

  // Fails, with the reason in a few words, if it does not reach the peer. It must not wait for the peer's progress.
  // With `insists`, the caller has named this interface, and no other will be tried.
  virtual Result<Link*> connect(const Address& peer, bool insists) = 0;

  // How data gets to and from GPU memory. Any thread may ask.
  struct GpuPath {
    bool may_be_direct;
    const char* description;
  };
  [[nodiscard]] virtual GpuPath gpu_path() const { return {false, "staged through host memory"}; }

  // Passes the frames that have arrived to Endpoint::receive, and returns how many things happened.
  virtual unsigned poll() { return 0; }

  // False if poll has work. Otherwise, the next work must make a descriptor in Worker::sleep_set readable.
  virtual bool arm() { return true; }

  // About twice a second, on the background thread.
  virtual void tick() {}

  // The worker is being destroyed, and its endpoints are closed. False while something that was committed could still
  // be lost; it is then called again, with the event loop served in between.
  virtual bool finish_sending() { return true; }

  // Only with dormancy, for a link that is at rest. Once it is put away, whatever needs it must wake the handle.
  virtual void write_down(Link& /*link*/, ucs::Memo& /*memo*/) {}
  virtual void put_away(Link& /*link*/, EndpointHandle& /*handle*/) {}
  virtual Result<Link*> bring_back(ucs::Memo& /*memo*/) { return Status::kUnsupported; }

  [[nodiscard]] Worker& worker() const { return worker_; }
  [[nodiscard]] const Properties& properties() const { return properties_; }
  [[nodiscard]] size_t max_bcopy() const { return properties_.max_frame - kFrameOverhead; }
  [[nodiscard]] std::string name() const { return properties_.transport + ("/" + properties_.device); }

  // What the endpoints that are gone had counted, and the messages of the layer above.
  Counters& past_counters() { return past_counters_; }

 private:
  Worker& worker_;
  Properties properties_;
  Counters past_counters_;
};

// Registration and allocation on one device. Any thread may call it.
class MemoryDomain {
 public:
  // Destroying one of these undoes it.
  struct Allocation {
    virtual ~Allocation() = default;
    std::byte* data = nullptr;
  };
  struct Registration {
    virtual ~Registration() = default;
    // Its parts of the packed key, which come back in RemoteKey::parts. False if something found no room.
    virtual bool add_key_parts(EnvelopeWriter& key) const = 0;

    // Whether its device does the region's atomics. If so, those that come as messages go through `apply`.
    [[nodiscard]] virtual bool does_atomics() const { return false; }
    virtual Result<uint64_t> apply(std::byte* /*word*/, const weft_atomic_t& /*atomic*/) {
      return Status::kUnsupported;
    }
  };

  explicit MemoryDomain(TransportCode code) : code_(code) {}

  // Whole zeroed pages that suit this device better than any others.
  virtual Result<std::unique_ptr<Allocation>> allocate(size_t /*length*/) { return Status::kUnsupported; }

  // kUnsupported leaves the region to emulation.
  virtual Result<std::unique_ptr<Registration>> register_region(const Region& region,
                                                                const weft_memory_params_t& params) = 0;

  [[nodiscard]] TransportCode code() const { return code_; }

 protected:
  ~MemoryDomain() = default;

 private:
  TransportCode code_;
};

using Interfaces = std::vector<std::unique_ptr<Interface>>;

class Driver {
 public:
  virtual ~Driver() = default;

  // Appends one interface for each usable device.
  virtual Status open_interfaces(Worker& worker, Interfaces& interfaces) = 0;

  // Runs once on the background thread, as it starts.
  virtual void on_thread_start() {}
};

struct Transport {
  const char* name;
  // Tells Context::add_device what it finds, also for any later transport that shares its driver. Null for a path that
  // its carrier reports, and for a transport that this build lacks. It may give a null driver.
  Result<std::unique_ptr<Driver>> (*open)(Context& context) = nullptr;
  std::span<const ucs::Setting* const> settings = {};
  const char* carrier = nullptr;  // for a path of another transport
  bool always_on = false;
  bool finds_gpus = false;  // it is on unless it is denied by name, as a GPU's buffer would crash any other
};

// Another name for some transports, or for none. A final * matches any ending.
struct Alias {
  std::string_view name;
  std::string_view transports;
  bool foreign_only = false;  // known only in UCX_TLS, where it wins over a name of Weft's
};

struct Catalog {
  std::span<const Transport> transports;
  std::span<const Alias> aliases;
  std::span<const ucs::Setting* const> layer_settings;
  const char* system_settings_file = "";
};

}  // namespace weft::uct
