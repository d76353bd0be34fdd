// Bad input gets a status and a message that names the cause, and changes nothing.
#include "support/harness.h"

namespace weft::test {
namespace {

constexpr unsigned kUnknownFlag = 1U << 20;

void refused(weft_status_t status, Words words = {}, Where where = {}) {
  expect_error(status, WEFT_ERR_INVALID, words, where);
}

// Good arguments, so that each call can spoil just one.
struct Arguments {
  explicit Arguments(Side& side) : region(side.expose(64)), remote(side.attach()) { side.listen(); }

  void expect_nothing_happened(Side& side) const {
    remote.flush();
    expect_zeroes(region.bytes);
    EXPECT_EQ(side.unread(), 0U);
  }

  const Region& region;
  const Remote remote;
  std::uint64_t word = 1;
  weft_iov_t piece = {&word, sizeof word, nullptr};
  Packer packer{pattern(8, 1)};
};

void unpack_nothing(void*, const void*, std::size_t) {}

// Hands `check` each operation in turn, as a call that takes the arguments that they have in common.
using AnyOperation = Call<weft_status_t(weft_endpoint_t*, weft_rkey_t*, unsigned flags)>;

void for_each_message(Arguments& good, unsigned id, Call<void(AnyOperation)> check) {
  check([&](auto* to, auto*, unsigned flags) { return weft_am_short(to, id, &good.word, 8, flags); });
  check([&](auto* to, auto*, unsigned flags) { return weft_am_bcopy(to, id, Packer::pack, &good.packer, 8, flags); });
  check([&](auto* to, auto*, unsigned flags) { return weft_am_zcopy(to, id, &good.piece, 1, flags, nullptr); });
}

void for_each_access(Arguments& good, Call<void(AnyOperation)> check) {
  const std::uint64_t at = good.remote.base;
  check([&](auto* to, auto* key, unsigned flags) { return weft_put_short(to, &good.word, 8, at, key, flags); });
  check([&](auto* to, auto* key, unsigned flags) {
    return weft_put_bcopy(to, Packer::pack, &good.packer, 8, at, key, flags);
  });
  check(
      [&](auto* to, auto* key, unsigned flags) { return weft_put_zcopy(to, &good.piece, 1, at, key, flags, nullptr); });
  check(
      [&](auto* to, auto* key, unsigned flags) { return weft_get_short(to, &good.word, 8, at, key, flags, nullptr); });
  check([&](auto* to, auto* key, unsigned flags) {
    return weft_get_bcopy(to, unpack_nothing, nullptr, 8, at, key, flags, nullptr);
  });
  check(
      [&](auto* to, auto* key, unsigned flags) { return weft_get_zcopy(to, &good.piece, 1, at, key, flags, nullptr); });
  check([&](auto* to, auto* key, unsigned flags) { return weft_atomic_post(to, &kAddOne, at, key, flags); });
  check([&](auto* to, auto* key, unsigned flags) {
    return weft_atomic_fetch(to, &kAddOne, &good.word, at, key, flags, nullptr);
  });
}

// Hands `check` each call that fills an attribute struct, and a good handle for it.
template <class Check>
void for_each_query(Side& side, const Arguments& good, Check check) {
  weft_interface_t* iface = query(weft_endpoint_query, good.remote).iface;
  check(weft_worker_query, side.worker());
  check(weft_interface_query, iface);
  check(weft_interface_counters, iface);
  check(weft_endpoint_query, static_cast<weft_endpoint_t*>(good.remote));
  check(weft_memory_query, good.region.memory);
  check(weft_rkey_query, good.remote.rkey);
  check(
      +[](weft_context_t* in, weft_setting_attr_t* attr) { return weft_context_query_setting(in, 0, attr); },
      side.context());
  check(
      +[](weft_context_t* in, weft_device_attr_t* attr) { return weft_context_query_device(in, 0, attr); },
      side.context());
}

TEST_F(Api, SetUpCallsRefuseNullPointers) {
  run([](Side& side) {
    Arguments good(side);
    const Bytes& address = side.address();
    const Bytes key = packed_key_of(good.region.memory);
    char buffer[WEFT_ADDRESS_MAX];
    std::size_t length = sizeof buffer;
    weft_worker_t* worker = nullptr;
    weft_interface_t* iface = nullptr;
    weft_endpoint_t* endpoint = nullptr;
    weft_memory_t* memory = nullptr;
    weft_rkey_t* rkey = nullptr;

    refused(weft_context_create(nullptr, nullptr));
    refused(weft_worker_create(nullptr, nullptr, &worker));
    refused(weft_worker_create(side.context(), nullptr, nullptr));
    refused(weft_worker_address(nullptr, buffer, &length));
    refused(weft_worker_address(side.worker(), nullptr, &length));
    refused(weft_worker_address(side.worker(), buffer, nullptr));
    refused(weft_address_worker_id(nullptr, address.size(), &good.word));
    refused(weft_address_worker_id(address.data(), address.size(), nullptr));
    refused(weft_worker_describe(nullptr, buffer, &length));
    refused(weft_worker_describe(side.worker(), nullptr, &length));
    refused(weft_worker_describe(side.worker(), buffer, nullptr));
    refused(weft_worker_interface(nullptr, 0, &iface));
    refused(weft_worker_interface(side.worker(), 0, nullptr));
    refused(weft_worker_set_handler(nullptr, kId, nullptr, nullptr));
    refused(weft_connect(nullptr, address.data(), address.size(), nullptr, &endpoint));
    refused(weft_connect(side.worker(), nullptr, address.size(), nullptr, &endpoint));
    refused(weft_connect(side.worker(), address.data(), address.size(), nullptr, nullptr));
    refused(weft_endpoint_close(nullptr, 0, nullptr));
    refused(weft_memory_register(nullptr, buffer, 8, nullptr, &memory));
    refused(weft_memory_register(side.context(), nullptr, 8, nullptr, &memory));
    refused(weft_memory_register(side.context(), buffer, 8, nullptr, nullptr));
    refused(weft_memory_allocate(nullptr, 8, nullptr, &memory));
    refused(weft_memory_allocate(side.context(), 8, nullptr, nullptr));
    refused(weft_memory_pack_key(nullptr, buffer, &length));
    refused(weft_memory_pack_key(good.region.memory, nullptr, &length));
    refused(weft_memory_pack_key(good.region.memory, buffer, nullptr));
    refused(weft_rkey_unpack(nullptr, key.data(), key.size(), &rkey));
    refused(weft_rkey_unpack(good.remote, nullptr, key.size(), &rkey));
    refused(weft_rkey_unpack(good.remote, key.data(), key.size(), nullptr));
    refused(weft_rkey_from_key(nullptr, 1, &rkey));
    refused(weft_rkey_from_key(good.remote, 1, nullptr));
    for_each_query(side, good, []<class Object, class Attr>(weft_status_t (*function)(Object*, Attr*), Object* object) {
      auto attr = blank<Attr>();
      refused(function(nullptr, &attr));
      refused(function(object, nullptr));
    });
  });
}

TEST_F(Api, DestroyingOrReleasingNullIsIgnored) {
  run_process([] {
    expect_ok(weft_context_destroy(nullptr));
    expect_ok(weft_worker_destroy(nullptr));
    expect_ok(weft_memory_release(nullptr));
    expect_ok(weft_rkey_release(nullptr));
  });
}

TEST_F(Api, DataPathCallsRefuseNullPointers) {
  run([](Side& side) {
    Arguments good(side);
    const Remote& to = good.remote;
    for_each_message(good, kId, [&](AnyOperation operation) { refused(operation(nullptr, nullptr, 0)); });
    for_each_access(good, [&](AnyOperation operation) {
      refused(operation(nullptr, to.rkey, 0));
      refused(operation(to, nullptr, 0));
    });
    refused(weft_am_short(to, kId, nullptr, 8, 0));
    refused(weft_am_bcopy(to, kId, nullptr, nullptr, 8, 0));
    refused(weft_put_short(to, nullptr, 8, to.base, to.rkey, 0));
    refused(weft_put_bcopy(to, nullptr, nullptr, 8, to.base, to.rkey, 0));
    refused(weft_get_short(to, nullptr, 8, to.base, to.rkey, 0, nullptr));
    refused(weft_get_bcopy(to, nullptr, nullptr, 8, to.base, to.rkey, 0, nullptr));
    refused(weft_atomic_post(to, nullptr, to.base, to.rkey, 0));
    refused(weft_atomic_fetch(to, nullptr, &good.word, to.base, to.rkey, 0, nullptr));
    refused(weft_atomic_fetch(to, &kAddOne, nullptr, to.base, to.rkey, 0, nullptr));

    Request request;
    weft_pending_t without_callback = {};
    const weft_message_t* kept = nullptr;
    refused(weft_pending_add(nullptr, &request));
    refused(weft_pending_add(to, nullptr));
    refused(weft_pending_add(to, &without_callback));
    refused(weft_message_keep(nullptr, &kept));
    refused(weft_message_release(nullptr));
    refused(weft_endpoint_hold(nullptr));
    refused(weft_endpoint_release(nullptr));
    refused(weft_endpoint_flush(nullptr, 0, nullptr));
    refused(weft_endpoint_fence(nullptr, 0));
    refused(weft_worker_flush(nullptr, 0, nullptr));
    refused(weft_worker_fence(nullptr, 0));
    refused(weft_worker_arm(nullptr));
    refused(weft_worker_wait(nullptr, nullptr, nullptr, 0));
    expect_status(weft_worker_signal(nullptr), WEFT_ERR_INVALID);
    EXPECT_EQ(weft_worker_progress(nullptr), 0U);
    good.expect_nothing_happened(side);
  });
}

TEST_F(Api, BadListsOfPiecesAreRefused) {
  run([](Side& side) {
    Arguments good(side);
    const Remote& to = good.remote;
    const auto expect_for_each_call = [&](const weft_iov_t* iov, std::size_t count, weft_status_t status,
                                          Where where = {}) {
      expect_error(weft_am_zcopy(to, kId, iov, count, 0, nullptr), status, {}, where);
      expect_error(weft_put_zcopy(to, iov, count, to.base, to.rkey, 0, nullptr), status, {}, where);
      expect_error(weft_get_zcopy(to, iov, count, to.base, to.rkey, 0, nullptr), status, {}, where);
    };
    const weft_iov_t null_piece = {nullptr, 8, nullptr};
    const std::vector<weft_iov_t> too_many(WEFT_IOV_MAX + 1, {&good.word, 1, nullptr});
    const weft_iov_t wrapping[] = {{&good.word, SIZE_MAX, nullptr}, {&good.word, 9, nullptr}};
    expect_for_each_call(nullptr, 1, WEFT_ERR_INVALID);
    expect_for_each_call(&null_piece, 1, WEFT_ERR_INVALID);
    expect_for_each_call(too_many.data(), too_many.size(), WEFT_ERR_TOO_LARGE);
    expect_for_each_call(wrapping, 2, WEFT_ERR_TOO_LARGE);
    good.expect_nothing_happened(side);
  });
}

TEST_F(Api, UnknownHandlerIdsFlagsAndModesAreRefusedByName) {
  run([](Side& side) {
    Arguments good(side);
    const auto with_unknown_flag = [&](AnyOperation operation) {
      refused(operation(good.remote, good.remote.rkey, kUnknownFlag), {"flag"});
    };
    for_each_message(good, kId, with_unknown_flag);
    for_each_access(good, with_unknown_flag);
    refused(weft_endpoint_flush(good.remote, 1, nullptr), {"flag"});
    refused(weft_endpoint_fence(good.remote, 1), {"flag"});
    refused(weft_worker_flush(side.worker(), 1, nullptr), {"flag"});
    weft_completion_t unwanted{[](weft_completion_t*, weft_status_t) {}};
    refused(weft_worker_flush(side.worker(), WEFT_WAIT, &unwanted), {"no completion"});
    refused(weft_worker_fence(side.worker(), 1), {"flag"});
    refused(weft_endpoint_close(good.remote, kUnknownFlag, nullptr), {"flag"});

    // Cut to eight bits, this would be the id that has a handler.
    const unsigned id = WEFT_HANDLER_COUNT + kId;
    for_each_message(good, id,
                     [&](AnyOperation send) { refused(send(good.remote, nullptr, 0), {std::to_string(id)}); });
    refused(weft_worker_set_handler(side.worker(), WEFT_HANDLER_COUNT, nullptr, nullptr), {"256"});

    weft_memory_t* memory = nullptr;
    weft_memory_params_t memory_params = params_for({.flags = kUnknownFlag});
    refused(weft_memory_allocate(side.context(), 8, &memory_params, &memory), {"flag"});
    memory_params = params_for({.access = kUnknownFlag});
    refused(weft_memory_register(side.context(), &good.word, 8, &memory_params, &memory), {"access"});
    memory_params = params_for({});
    memory_params.gpu = 1;
    refused(weft_memory_allocate(side.context(), 8, &memory_params, &memory), {"gpu is 1"});
    weft_tag_filter_t filter{};
    filter.flags = 1;
    weft_tag_info_t info;
    refused(weft_tag_probe(side.worker(), &filter, &info, sizeof info, nullptr), {"flag"});

    weft_worker_t* worker = nullptr;
    const weft_worker_params_t params = {sizeof params, static_cast<weft_thread_mode_t>(3), nullptr, nullptr};
    refused(weft_worker_create(side.context(), &params, &worker), {"thread", "mode", "3"});
    good.expect_nothing_happened(side);
  });
}

TEST_F(Api, AStructWithAnImpossibleSizeIsRefused) {
  run([](Side& side) {
    const Arguments good(side);
    for (const std::size_t size : {0, 3}) {
      for_each_query(side, good,
                     [&]<class Object, class Attr>(weft_status_t (*function)(Object*, Attr*), Object* object) {
                       Attr attr = {};
                       attr.size = size;
                       refused(function(object, &attr), {"size"});
                     });
      const weft_context_params_t for_context = {size, nullptr};
      const weft_worker_params_t for_worker = {size, WEFT_THREAD_SINGLE, nullptr, nullptr};
      const weft_endpoint_params_t for_endpoint = {size, nullptr, nullptr, 0};
      const weft_memory_params_t for_memory = {size, 0, 0, 0, nullptr, WEFT_MEMORY_TYPE_UNKNOWN, 0};
      weft_context_t* context = nullptr;
      weft_worker_t* worker = nullptr;
      weft_endpoint_t* endpoint = nullptr;
      weft_memory_t* memory = nullptr;
      refused(weft_context_create(&for_context, &context), {"size"});
      refused(weft_worker_create(side.context(), &for_worker, &worker), {"size"});
      refused(weft_connect(side.worker(), side.address().data(), side.address().size(), &for_endpoint, &endpoint),
              {"size"});
      refused(weft_memory_allocate(side.context(), 8, &for_memory, &memory), {"size"});
    }
  });
}

TEST_F(Api, StructsFromALaterVersionWorkUnlessTheyAskForSomethingUnknown) {
  run([](Side& side) {
    struct {
      weft_worker_params_t known;
      std::uint64_t added_later;
    } params = {{sizeof params, WEFT_THREAD_MULTI, nullptr, nullptr}, 1};
    weft_worker_t* worker = nullptr;
    EXPECT_LE(weft_worker_create(side.context(), &params.known, &worker), WEFT_ERR_INVALID);
    params.added_later = 0;
    expect_ok(weft_worker_create(side.context(), &params.known, &worker));

    struct {
      weft_worker_attr_t known;
      std::uint64_t added_later;
    } attr = {};
    attr.known.size = sizeof attr;
    expect_ok(weft_worker_query(worker, &attr.known));
    EXPECT_EQ(attr.known.thread_mode, WEFT_THREAD_MULTI);
    EXPECT_EQ(attr.added_later, 0U);
    expect_ok(weft_worker_destroy(worker));
  });
}

TEST_F(Api, ImpossibleLengthsAreRefused) {
  run([](Side& side) {
    Arguments good(side);
    weft_memory_t* memory = nullptr;
    refused(weft_memory_register(side.context(), &good.word, SIZE_MAX, nullptr, &memory));
    for (const std::size_t length : {SIZE_MAX, SIZE_MAX / 4}) {
      expect_error(weft_memory_allocate(side.context(), length, nullptr, &memory), WEFT_ERR_NO_MEMORY);
    }
    std::size_t room = sizeof good.word;
    expect_error(weft_worker_address(side.worker(), &good.word, &room), WEFT_ERR_TOO_LARGE);
    room = sizeof good.word;
    expect_error(weft_memory_pack_key(good.region.memory, &good.word, &room), WEFT_ERR_TOO_LARGE);
    refused(weft_worker_wait(side.worker(), nullptr, nullptr, -2), {"timeout"});
  });
}

TEST_F(Api, HandlesThatDoNotBelongTogetherAreRefused) {
  run([](Side& side) {
    Arguments good(side);
    const Link other = side.connect();
    for_each_access(good,
                    [&](AnyOperation operation) { refused(operation(other, good.remote.rkey, 0), {"endpoint"}); });
    refused(weft_context_destroy(side.context()), {"worker"});

    weft_worker_t* second = nullptr;
    weft_endpoint_t* endpoint = nullptr;
    expect_ok(weft_worker_create(side.context(), nullptr, &second));
    const weft_endpoint_params_t params = {sizeof params, query(weft_endpoint_query, other).iface, nullptr, 0};
    refused(weft_connect(second, side.address().data(), side.address().size(), &params, &endpoint), {"interface"});

    const weft_envelope_t envelope{};
    const weft_tag_filter_t any{};
    weft_tag_info_t info;
    weft_claim_t* claim = nullptr;
    side.complete([&](auto*) { return weft_tag_send_short(other, &envelope, nullptr, 0, 0); });
    side.until(
        [&] { return claim != nullptr || weft_tag_probe(side.worker(), &any, &info, sizeof info, &claim) == WEFT_OK; });
    refused(weft_tag_receive_claimed(second, claim, nullptr, 0, 0, nullptr), {"another worker"});
    expect_ok(weft_worker_destroy(second));
    good.expect_nothing_happened(side);
  });
}

}  // namespace
}  // namespace weft::test
