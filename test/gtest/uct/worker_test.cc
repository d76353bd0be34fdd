// What workers, interfaces and endpoints tell of themselves: addresses, attributes and counters. And many peers.
#include <bit>
#include <cstring>
#include <set>

#include "support/harness.h"

namespace weft::test {
namespace {

std::vector<weft_interface_t*> interfaces_of(weft_worker_t* worker) {
  std::vector<weft_interface_t*> all(query(weft_worker_query, worker).interface_count);
  for (std::size_t index = 0; index < all.size(); ++index) expect_ok(weft_worker_interface(worker, index, &all[index]));
  weft_interface_t* past_the_end = nullptr;
  expect_error(weft_worker_interface(worker, all.size(), &past_the_end), WEFT_ERR_NOT_FOUND);
  return all;
}

TEST_F(Api, TheLibraryStatesItsVersionItsBuildAndANameForEachStatus) {
  using std::to_string;
  const std::string version =
      to_string(WEFT_VERSION_MAJOR) + "." + to_string(WEFT_VERSION_MINOR) + "." + to_string(WEFT_VERSION_PATCH);
  EXPECT_EQ(weft_version(), version);
  for (const std::string& line : {"version: " + version, std::string("debug: "), std::string("sanitizer: ")})
    EXPECT_TRUE(built_with(line)) << line;
  EXPECT_NE(weft_last_error(), nullptr);

  std::set<std::string> names = {""};
  for (int status = WEFT_ERR_EXISTS - 1; status <= WEFT_IN_PROGRESS; ++status) {
    EXPECT_TRUE(names.insert(weft_status_string(static_cast<weft_status_t>(status))).second) << status;
  }
}

TEST_F(Api, EachWorkerHasItsOwnIdWhichItsAddressCarries) {
  run([](Side& side) {
    std::set<std::uint64_t> ids = {0};
    for (const auto mode : {WEFT_THREAD_SINGLE, WEFT_THREAD_SERIALIZED, WEFT_THREAD_MULTI}) {
      const weft_worker_params_t params = {sizeof params, mode, nullptr, nullptr};
      weft_worker_t* worker = nullptr;
      expect_ok(weft_worker_create(side.context(), &params, &worker));
      const weft_worker_attr_t attr = query(weft_worker_query, worker);
      const Bytes address = address_of(worker);
      std::uint64_t id = 0;
      expect_ok(weft_address_worker_id(address.data(), address.size(), &id));
      EXPECT_EQ(attr.id, id);
      EXPECT_TRUE(ids.insert(id).second);
      EXPECT_EQ(attr.thread_mode, mode);
      EXPECT_EQ(attr.address_length, address.size());
      expect_ok(weft_worker_destroy(worker));
    }
  });
}

TEST_P(EveryPath, EveryInterfaceMeetsThePromisedLimits) {
  run([](Side& side) {
    for (weft_interface_t* iface : interfaces_of(side.worker())) {
      const weft_interface_attr_t attr = query(weft_interface_query, iface);
      SCOPED_TRACE(attr.transport);
      EXPECT_STRNE(attr.device, "");
      EXPECT_GE(attr.max_short, 128U);
      EXPECT_GE(attr.max_bcopy, attr.max_short);
      EXPECT_GE(attr.max_am_zcopy, kMiB);
      EXPECT_TRUE(attr.latency > 0 && attr.bandwidth > 0);
    }
  });
}

// The table in docs/transports.md. The limit of ud follows its port's MTU.
TEST_P(EveryPath, TheLongestMessagesAreThoseThatTheDocsGive) {
  run([](Side& side) {
    for (weft_interface_t* iface : interfaces_of(side.worker())) {
      const weft_interface_attr_t attr = query(weft_interface_query, iface);
      const std::string_view name = attr.transport;
      SCOPED_TRACE(name);
      EXPECT_EQ(attr.max_am_zcopy, 4 * kMiB);
      if (name == "ofi") {
        EXPECT_LE(attr.max_bcopy, 16 * kKiB);
      } else if (name != "ud") {
        EXPECT_EQ(attr.max_bcopy, name == "self" || name == "rc" ? 8 * kKiB : 32 * kKiB);
      }
    }
  });
}

TEST_P(EveryPath, AnEndpointTellsItsPeerItsPathAndTheInterfaceThatWasAskedFor) {
  run(
      [](Side& side) {
        weft_interface_t* iface = query(weft_endpoint_query, side.connect()).iface;
        const Link link = side.connect_with({sizeof(weft_endpoint_params_t), iface, &side, 0});
        const weft_endpoint_attr_t attr = query(weft_endpoint_query, link);
        EXPECT_EQ(attr.peer, side.worker_id());
        EXPECT_EQ(attr.user_data, &side);
        EXPECT_EQ(attr.iface, iface);
        expect_ok(attr.status);
        expect_words(attr.path, {side.path().transport});
        EXPECT_TRUE(128 <= attr.max_short && attr.max_short <= attr.max_bcopy && attr.max_am_zcopy >= kMiB);
      },
      [](Side&) {});
}

TEST_P(EveryPath, AWorkerReachesItselfThroughEachOfItsInterfaces) {
  run([](Side& side) {
    side.listen();
    for (weft_interface_t* iface : interfaces_of(side.worker())) {
      side.connect_with({sizeof(weft_endpoint_params_t), iface, nullptr, 0}).send_number(0);
      side.receive_numbers(1);
      EXPECT_EQ(query(weft_interface_counters, iface).am_received, 1U);
    }
  });
}

TEST_F(Api, AnUnreachablePeerIsRefusedWithEachInterfaceAndItsReason) {
  set_for(1, "WEFT_TLS=self");
  run_each(2, [](Side& side) {
    weft_endpoint_t* endpoint = nullptr;
    const weft_status_t status =
        weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint);
    expect_error(status, WEFT_ERR_UNREACHABLE, {"self", side.rank() == 0 ? "shm" : "self"});
  });
}

TEST_P(EveryPath, ACompactAddressWithBytesAfterItReachesTheWorker) {
  run(
      [](Side& sender) {
        Bytes address = sender.hear_bytes();
        address.resize(address.size() + 100, 0xff);
        weft_endpoint_t* endpoint = nullptr;
        expect_ok(weft_connect(sender.worker(), address.data(), address.size(), nullptr, &endpoint));
        EXPECT_EQ(query(weft_endpoint_query, endpoint).peer, sender.worker_id());
        Link(sender, endpoint).send_number(0);
      },
      [](Side& receiver) {
        receiver.listen();
        Bytes address(WEFT_ADDRESS_COMPACT);
        std::size_t length = address.size();
        expect_ok(weft_worker_address(receiver.worker(), address.data(), &length));
        EXPECT_LE(length, address.size());
        receiver.tell_bytes(View(address).first(length));
        receiver.receive_numbers(1);
      });
}

TEST_P(EveryPathBetweenProcesses, ConnectingNeedsNothingFromThePeer) {
  run(
      [](Side& sender) {
        sender.connect().send_number(0);
        sender.barrier();
      },
      [](Side& receiver) {
        receiver.barrier(kAway);
        receiver.listen();
        receiver.receive_numbers(1);
      });
}

TEST_P(EveryPathBetweenProcesses, ConnectingToADestroyedWorkerFailsAtOnceOrLater) {
  expect_deaths();
  run(
      [](Side& side) {
        side.barrier();
        weft_endpoint_t* endpoint = nullptr;
        weft_status_t status =
            weft_connect(side.worker(), side.address().data(), side.address().size(), nullptr, &endpoint);
        if (status == WEFT_OK) {
          const Link link(side, endpoint);
          side.retry([&] { return link.try_send(kShort, {}); });
          status = side.next_failure().status;
        }
        EXPECT_TRUE(status == WEFT_ERR_UNREACHABLE || status == WEFT_ERR_PEER_CLOSED || status == WEFT_ERR_PEER_LOST)
            << status;
      },
      [](Side& peer) {
        peer.destroy_worker();
        peer.barrier();
      });
}

TEST_P(EveryPath, CountersCountExactlyTheAcceptedOperations) {
  run(
      [](Side& initiator) {
        const Remote remote = initiator.attach();
        initiator.until([&] { return query(weft_rkey_query, remote.rkey).native == initiator.path().native; });
        for (const Layout layout : kLayouts) {
          const std::size_t scale = layout == kZcopy ? 10'000 : 1;
          remote.send(layout, Bytes(10 * scale));
          remote.put(layout, Bytes(20 * scale));
          remote.flush();
          expect_zeroes(remote.get(layout, 30 * scale));
        }
        remote.post(kAddOne);
        EXPECT_EQ(remote.fetch(kAddOne), 1U);

        const std::uint64_t earlier_back_pressure = initiator.counters().no_resource;
        expect_status(remote.try_put(kShort, Bytes(8), kMiB), WEFT_ERR_ACCESS);
        Request request([](weft_status_t) { return WEFT_OK; });
        expect_ok(weft_pending_add(remote, &request));
        expect_status(remote.try_send(kShort, Bytes(8)), WEFT_NO_RESOURCE);
        expect_status(remote.try_put(kShort, Bytes(8), 0), WEFT_NO_RESOURCE);
        remote.close();

        const weft_counters_t counters = initiator.counters();
        EXPECT_EQ(counters.am_sent, 3U);
        EXPECT_EQ(counters.am_sent_bytes, 100'020U);
        EXPECT_EQ(counters.puts, 3U);
        EXPECT_EQ(counters.put_bytes, 200'040U);
        EXPECT_EQ(counters.gets, 3U);
        EXPECT_EQ(counters.get_bytes, 300'060U);
        EXPECT_EQ(counters.atomics, 2U);
        const std::uint32_t emulated = kEveryOperation & ~initiator.path().native;
        EXPECT_EQ(counters.emulated, std::popcount(emulated) + ((emulated & WEFT_OP_ATOMIC) != 0 ? 1U : 0U));
        EXPECT_EQ(counters.no_resource, earlier_back_pressure + 2);
        EXPECT_EQ(counters.pending, 1U);
        initiator.barrier();
      },
      [](Side& target) {
        target.listen();
        target.expose(kMiB);
        target.barrier();
        EXPECT_EQ(target.counters().am_received, 3U);
        EXPECT_EQ(target.counters().am_received_bytes, 100'020U);
      });
}

TEST_P(EveryPath, ADescriptionNamesEachEndpointsPathAndIsCutToItsRoom) {
  run(
      [](Side& side) {
        const auto description = [&] {
          std::size_t needed = 1;
          std::string text(needed, '?');
          expect_error(weft_worker_describe(side.worker(), text.data(), &needed), WEFT_ERR_TOO_LARGE);
          EXPECT_EQ(text[0], '\0');
          std::size_t length = needed + 100;
          text.assign(length, '?');
          expect_ok(weft_worker_describe(side.worker(), text.data(), &length));
          EXPECT_EQ(std::strlen(text.c_str()) + 1, length);
          return text.substr(0, length - 1);
        };
        const std::string before = description();
        side.connect();
        const std::string after = description();
        EXPECT_GT(after.size(), before.size());
        expect_words(after, {side.path().transport});

        std::string cut_short(20, '?');
        std::size_t room = 10;
        expect_error(weft_worker_describe(side.worker(), cut_short.data(), &room), WEFT_ERR_TOO_LARGE);
        EXPECT_EQ(cut_short, after.substr(0, 9) + '\0' + std::string(10, '?'));
      },
      [](Side&) {});
}

// The peers fall silent in turn, so that each keeps leaving the set that the hub watches closely, and coming back.
TEST_P(EveryPath, AWorkerServesMorePeersThanItPollsDirectly) {
  constexpr int kPeers = 12;
  constexpr std::uint64_t kRequests = 300;
  set("WEFT_SHM_HOT_PEERS=2");
  run_star([](Side& hub) { hub.echo(); }, kPeers,
           [&](Side& peer) {
             const Link link = peer.connect_counting_replies();
             for (std::uint64_t number = 0; number < kRequests; ++number) {
               link.send_number(number);
               if ((number + peer.rank()) % 50 != 0) continue;
               peer.until([&] { return link.replies() == number + 1; });
               nap(peer.rank() * 50us);
             }
             peer.until([&] { return link.replies() == kRequests; });
           });
}

TEST_P(EveryPath, HundredsOfEndpointsToOnePeerEachKeepTheirOrder) {
  run(
      [](Side& client) {
        std::vector<Link> links;
        while (links.size() < 200) links.push_back(client.connect_counting_replies());
        for (std::uint64_t number = 0; number < 3; ++number) {
          for (const Link& link : links) link.send_number(number);
        }
        for (const Link& link : links) {
          client.until([&] { return link.replies() == 3; });
          link.close();
        }
      },
      [](Side& server) { server.echo(); });
}

}  // namespace
}  // namespace weft::test
