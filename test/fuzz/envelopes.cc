// Fuzzes packed addresses and keys. Each input is tried as it is, and then with its length and checksum mended, so that
// it gets as far as the transports.
#include <weft/weft.hpp>

#include "fuzz.h"
#include "ucs/sys/checksum.h"
#include "uct/api/catalog.h"

namespace weft::fuzz {
namespace {

Blob mended(Bytes packed) {
  constexpr size_t kLengthAt = 2;
  Blob blob = Blob::of(packed);
  if (blob.size() < uct::EnvelopeWriter::kOverhead) return blob;
  const auto length = uint16_t(blob.size());
  std::memcpy(&blob[kLengthAt], &length, sizeof length);
  const uint32_t checksum = ucs::checksum(Bytes(blob).first(blob.size() - sizeof checksum));
  std::memcpy(&blob[blob.size() - sizeof checksum], &checksum, sizeof checksum);
  return blob;
}

// Two workers that last, and some memory of the second.
struct World {
  World() {
    random_byte = 2;
    far = std::make_unique<Worker>(context);
    for (const Interface& iface : near.interfaces()) {
      auto params = sized<weft_endpoint_params_t>();
      params.iface = iface.get();
      const bool is_self = iface.query().transport == std::string_view("self");
      endpoints.emplace_back(near, (is_self ? near : *far).address(), &params);
    }
    auto params = sized<weft_memory_params_t>();
    params.flags = WEFT_MEMORY_CHOSEN_KEY | WEFT_MEMORY_ZERO_BASED;
    params.key = 1;
    allocated = Memory::allocate(context, 4096, &params);
    params.key = 2;
    registered = Memory(context, words.data(), sizeof words, &params);
  }

  static World& get() {
    static World& world = *new World;
    return world;
  }

  Context context{{"WEFT_TLS=shm,cma,tcp", "WEFT_NET_DEVICES=lo", "WEFT_CONFIG_FILE=none"}};
  Worker near{context};
  std::unique_ptr<Worker> far;
  std::vector<Endpoint> endpoints;
  std::array<uint64_t, 8> words{};
  Memory allocated;
  Memory registered;
};

// Nothing is sent, so nothing is dialled.
void try_address(Bytes address) {
  const World& world = World::get();
  uint64_t id = 0;
  const bool is_sound = weft_address_worker_id(address.data(), address.size(), &id) == WEFT_OK;
  auto params = sized<weft_endpoint_params_t>();
  for (const Interface& iface : world.near.interfaces()) {
    params.iface = iface.get();
    weft_endpoint_t* endpoint = nullptr;
    if (weft_connect(world.near.get(), address.data(), address.size(), &params, &endpoint) != WEFT_OK) continue;
    auto attr = sized<weft_endpoint_attr_t>();
    require(is_sound && weft_endpoint_query(endpoint, &attr) == WEFT_OK && attr.peer == id,
            "an endpoint leads to the worker in its address");
    weft_endpoint_close(endpoint, WEFT_CLOSE_FORCE, nullptr);
  }
  world.near.progress();
  world.far->progress();
}

// Nothing is written: processes that share memory trust each other, so a forged key can name any address.
void try_key(Bytes packed) {
  for (const Endpoint& endpoint : World::get().endpoints) {
    weft_rkey_t* key = nullptr;
    if (weft_rkey_unpack(endpoint.get(), packed.data(), packed.size(), &key) != WEFT_OK) continue;
    auto attr = sized<weft_rkey_attr_t>();
    require(weft_rkey_query(key, &attr) == WEFT_OK, "a key can be queried");
    if (attr.pointer != nullptr && attr.length != 0) {
      const auto* bytes = static_cast<const volatile char*>(attr.pointer);
      require(bytes[0] == 0 && bytes[attr.length - 1] == 0, "a key maps only what its owner has shared");
    }
    weft_rkey_release(key);
  }
}

template <void (*Try)(Bytes)>
void try_both(Bytes input) {
  Try(input);
  Try(mended(input));
}

std::vector<Blob> address_seeds() {
  const World& world = World::get();
  return {Blob::of(world.near.address()), Blob::of(world.far->address()),
          Blob::of(world.far->address(), uint8_t{2}, uint8_t{4}, std::array<uint8_t, 4>{127, 0, 0, 2}, zeros(4))};
}

std::vector<Blob> key_seeds() {
  return {Blob::of(World::get().allocated.pack_key()), Blob::of(World::get().registered.pack_key())};
}

}  // namespace

const Target kAddresses{"addresses", try_both<try_address>, address_seeds};
const Target kKeys{"keys", try_both<try_key>, key_seeds};

}  // namespace weft::fuzz
