// fi_getinfo, and opening, binding and closing each object.

#include <cstring>
#include <filesystem>

#include "node.h"

namespace weft::test {
namespace {

TEST(GetInfo, WithNoHintsGivesOneRdmEntryThatAsksNothingOfTheApplication) {
  const Info info = get_info(nullptr);
  ASSERT_TRUE(info);
  EXPECT_EQ(info->next, nullptr) << "a utility provider has layered itself on top";
  EXPECT_STREQ(info->fabric_attr->prov_name, "weft");
  EXPECT_EQ(info->ep_attr->type, FI_EP_RDM);
  EXPECT_EQ(info->mode, 0U);
  EXPECT_EQ(info->domain_attr->mr_mode, 0);
  EXPECT_EQ(info->domain_attr->threading, FI_THREAD_SAFE);
  EXPECT_EQ(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
  EXPECT_EQ(info->caps, FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE | kReadWrite |
                            FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_LOCAL_COMM | FI_REMOTE_COMM);
  EXPECT_TRUE(get_info(info.get())) << "its own answer is refused as a hint";
}

TEST(GetInfo, AnswersTheNewestApiAndStartsNothing) {
  const auto count = [](const char* folder) {
    return std::ranges::distance(std::filesystem::directory_iterator(folder));
  };
  get_info(nullptr);
  const auto before = std::pair(count("/proc/self/fd"), count("/proc/self/task"));
  setenv("WEFT_TLS", "nonsense", 1);  // A context would refuse it.
  fi_info* found = nullptr;
  EXPECT_EQ(fi_getinfo(fi_version(), nullptr, nullptr, 0, nullptr, &found), 0);
  unsetenv("WEFT_TLS");
  EXPECT_EQ(std::pair(count("/proc/self/fd"), count("/proc/self/task")), before);
  fi_freeinfo(found);
}

TEST(GetInfo, AnswersEachApiFromVersion15) {
  for (uint32_t minor = 4; minor <= FI_MINOR(kVersion); ++minor) {
    fi_info* found = nullptr;
    const int result = fi_getinfo(FI_VERSION(1, minor), nullptr, nullptr, 0, weft_hints().get(), &found);
    EXPECT_EQ(result, minor < 5 ? -FI_ENODATA : 0) << minor;
    fi_freeinfo(found);
  }
}

TEST(GetInfo, GrantsOnlyThePrimaryCapabilitiesThatWereAskedFor) {
  const Info hints = weft_hints();
  hints->caps = FI_TAGGED | FI_RMA | FI_WRITE;
  const Info info = get_info(hints.get());
  EXPECT_EQ(info->caps, hints->caps | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM);
  EXPECT_EQ(info->tx_attr->caps, hints->caps | FI_SEND);
}

TEST(GetInfo, KeepsTheThreadingLevelAndOnlyTheMemoryModesThatHelp) {
  const Info hints = weft_hints();
  hints->domain_attr->mr_mode = kAllModes | FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_RAW;
  for (const fi_threading level :
       {FI_THREAD_SAFE, FI_THREAD_FID, FI_THREAD_DOMAIN, FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT}) {
    hints->domain_attr->threading = level;
    EXPECT_EQ(get_info(hints.get())->domain_attr->threading, level);
  }
  EXPECT_EQ(get_info(hints.get())->domain_attr->mr_mode, kAllModes);
  hints->caps = FI_TAGGED;
  EXPECT_EQ(get_info(hints.get())->domain_attr->mr_mode, 0);
}

TEST(GetInfo, RefusesEachHintThatItCannotMeet) {
  const std::vector<void (*)(fi_info&)> changes = {
      [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; },
      [](fi_info& hints) { hints.ep_attr->type = FI_EP_DGRAM; },
      [](fi_info& hints) { hints.caps = FI_MSG | FI_MULTICAST; },
      [](fi_info& hints) { hints.caps = FI_MSG | FI_FENCE; },
      [](fi_info& hints) { hints.caps = FI_MSG | FI_COLLECTIVE; },
      [](fi_info& hints) { hints.caps = FI_MSG | FI_TRIGGER; },
      [](fi_info& hints) { hints.caps = FI_RMA | FI_RMA_EVENT; },
      [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; },
      [](fi_info& hints) { hints.dest_addr = calloc(1, hints.dest_addrlen = 64); },
      [](fi_info& hints) { hints.src_addr = calloc(1, hints.src_addrlen = 64); },
      [](fi_info& hints) { hints.tx_attr->msg_order = FI_ORDER_RMA_WAW; },
      [](fi_info& hints) { hints.tx_attr->comp_order = 1; },
      [](fi_info& hints) { hints.tx_attr->op_flags = FI_COMMIT_COMPLETE; },
      [](fi_info& hints) { hints.tx_attr->inject_size = 8193; },
      [](fi_info& hints) { hints.tx_attr->rma_iov_limit = 2; },
      [](fi_info& hints) { hints.rx_attr->iov_limit = 17; },
      [](fi_info& hints) { hints.ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT; },
      [](fi_info& hints) { hints.domain_attr->data_progress = FI_PROGRESS_AUTO; },
      [](fi_info& hints) { hints.domain_attr->cq_data_size = 9; },
      [](fi_info& hints) { hints.domain_attr->name = strdup("eth0"); },
  };
  for (size_t index = 0; index < changes.size(); ++index) {
    const Info hints = weft_hints();
    changes[index](*hints);
    EXPECT_FALSE(get_info(hints.get())) << "change " << index;
  }
  fi_info* found = nullptr;
  EXPECT_EQ(fi_getinfo(kVersion, "127.0.0.1", "80", FI_NUMERICHOST, weft_hints().get(), &found), -FI_ENODATA);
}

TEST(Domain, SaysWhichSettingIsBad) {
  setenv("WEFT_TLS", "tpc", 1);
  testing::internal::CaptureStderr();
  EXPECT_THROW(Node(), std::runtime_error);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::ContainsRegex("weft: cannot start: .*WEFT_TLS.*tpc"));
  unsetenv("WEFT_TLS");
}

TEST(Domain, TellsABadSettingFromALackOfDevices) {
  const Node node;
  for (const auto& [transports, code] : {std::pair{"tpc", FI_EINVAL}, {"tcp", FI_ENODEV}}) {
    setenv("WEFT_TLS", transports, 1);
    setenv("WEFT_NET_DEVICES", "nosuch0", 1);
    fid_domain* domain = nullptr;
    EXPECT_EQ(fi_domain(node.fabric.get(), node.info.get(), &domain, nullptr), -code);
  }
  unsetenv("WEFT_TLS");
  unsetenv("WEFT_NET_DEVICES");
}

TEST(Objects, CannotBeClosedWhileTheyAreInUse) {
  const Node node({.counted = true});
  for (fid_t object : {&node.fabric->fid, &node.domain->fid, &node.av->fid, &node.cq->fid, &node.counters[0]->fid}) {
    EXPECT_EQ(fi_close(object), -FI_EBUSY);
  }
}

TEST(Objects, ThatAreNotOfferedAreRefused) {
  const Node node;
  fid_ep* scalable = nullptr;
  fid_pep* passive = nullptr;
  fid_cq* queue = nullptr;
  fid_av* vector = nullptr;
  fid_stx* shared = nullptr;
  fid_wait* wait_set = nullptr;
  fid_poll* poll_set = nullptr;
  fi_wait_attr wait_attr{};
  fi_poll_attr poll_attr{};
  fi_cq_attr with_condition = {.wait_obj = FI_WAIT_MUTEX_COND};
  fi_av_attr named = {.name = "shared"};
  EXPECT_EQ(fi_scalable_ep(node.domain.get(), node.info.get(), &scalable, nullptr), -FI_ENOSYS);
  EXPECT_EQ(fi_stx_context(node.domain.get(), node.info->tx_attr, &shared, nullptr), -FI_ENOSYS);
  EXPECT_EQ(fi_srx_context(node.domain.get(), node.info->rx_attr, &scalable, nullptr), -FI_ENOSYS);
  EXPECT_EQ(node.fabric->ops->wait_open(node.fabric.get(), &wait_attr, &wait_set), -FI_ENOSYS);
  EXPECT_EQ(node.domain->ops->poll_open(node.domain.get(), &poll_attr, &poll_set), -FI_ENOSYS);
  EXPECT_EQ(fi_passive_ep(node.fabric.get(), node.info.get(), &passive, nullptr), -FI_ENOSYS);
  EXPECT_EQ(fi_cq_open(node.domain.get(), &with_condition, &queue, nullptr), -FI_ENOSYS);
  EXPECT_EQ(fi_av_open(node.domain.get(), &named, &vector, nullptr), -FI_ENOSYS);
  EXPECT_EQ(fi_connect(node.ep, nullptr, nullptr, 0), -FI_ENOSYS);
  EXPECT_EQ(fi_control(&node.av->fid, FI_GETWAIT, nullptr), -FI_ENOSYS);
  EXPECT_EQ(node.av->fid.ops->bind(&node.av->fid, &node.cq->fid, 0), -FI_ENOSYS);
}

TEST(Objects, AreNotOpenedWithoutTheirAttributes) {
  const Node node;
  fid_domain* domain = nullptr;
  fid_eq* events = nullptr;
  fid_av* vector = nullptr;
  fid_cq* queue = nullptr;
  fid_cntr* counter = nullptr;
  fid_ep* endpoint = nullptr;
  fid_mr* region = nullptr;
  EXPECT_EQ(fi_domain(node.fabric.get(), nullptr, &domain, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_eq_open(node.fabric.get(), nullptr, &events, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_av_open(node.domain.get(), nullptr, &vector, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_cq_open(node.domain.get(), nullptr, &queue, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_cntr_open(node.domain.get(), nullptr, &counter, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_endpoint(node.domain.get(), nullptr, &endpoint, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_mr_regattr(node.domain.get(), nullptr, 0, &region), -FI_EINVAL);
}

TEST(Objects, RefuseCommandsAndFlagsThatTheyDoNotKnow) {
  const Node node({.wait = FI_WAIT_FD});
  EXPECT_EQ(fi_control(&node.ep->fid, FI_GETWAIT, nullptr), -FI_ENOSYS);
  EXPECT_EQ(fi_control(&node.cq->fid, FI_ENABLE, nullptr), -FI_ENOSYS);
  fi_addr_t peer = node.insert(node.name());
  EXPECT_EQ(fi_av_remove(node.av.get(), &peer, 1, FI_MORE), -FI_EBADFLAGS);
  EXPECT_EQ(fi_av_remove(node.av.get(), &peer, 1, 0), 0);
  fi_atomic_attr attr{};
  EXPECT_EQ(fi_query_atomic(node.domain.get(), FI_UINT64, FI_SUM, &attr, FI_TAGGED), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_query_atomic(node.domain.get(), FI_UINT64, FI_SUM, &attr, FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC),
            -FI_EBADFLAGS);
}

TEST(Objects, WithNoWaitObjectAreNeitherSignaledNorWaitedFor) {
  const Node node({.counted = true});
  EXPECT_EQ(fi_cq_signal(node.cq.get()), -FI_EINVAL);
  EXPECT_EQ(fi_cntr_wait(node.counters[0].get(), 1, 0), -FI_EINVAL);
}

TEST(Endpoint, WorksOnlyOnceItIsBoundAndEnabled) {
  const Node other;
  const Node node({.enabled = false});
  EXPECT_EQ(fi_enable(node.ep), -FI_ENOAV);
  EXPECT_EQ(fi_ep_bind(node.ep, &other.av->fid, 0), -FI_EINVAL);
  MUST(fi_ep_bind(node.ep, &node.av->fid, 0));
  EXPECT_EQ(fi_enable(node.ep), -FI_ENOCQ);
  EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, 0), -FI_EBADFLAGS);
  MUST(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT));
  EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT), -FI_EINVAL);
  const fi_addr_t peer = node.insert(other.name());
  EXPECT_EQ(fi_inject(node.ep, "x", 1, peer), -FI_EOPBADSTATE);
  MUST(fi_enable(node.ep));
  EXPECT_EQ(fi_inject(node.ep, "x", 1, peer), 0);
  EXPECT_EQ(fi_recv(node.ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr), -FI_EOPBADSTATE);
  EXPECT_EQ(fi_ep_bind(node.ep, &node.cq->fid, FI_RECV), -FI_EOPBADSTATE);
}

TEST(Endpoint, RefusesAMultiReceiveThatNamesASource) {
  const Node node;
  Bytes buffer(1024);
  const iovec piece = {buffer.data(), buffer.size()};
  const fi_msg message = {.msg_iov = &piece, .iov_count = 1, .addr = node.insert(node.name())};
  EXPECT_EQ(fi_recvmsg(node.ep, &message, FI_MULTI_RECV), -FI_EOPNOTSUPP);
}

TEST(Endpoint, TellsTheLengthOfItsNameAndKeepsItsOptions) {
  const Node node;
  size_t length = 0;
  EXPECT_EQ(fi_getname(&node.ep->fid, nullptr, &length), -FI_ETOOSMALL);
  EXPECT_EQ(length, sizeof(Name));

  size_t value = 777;
  MUST(fi_setopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, sizeof value));
  value = 0;
  MUST(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &length));
  EXPECT_EQ(value, 777U);
  EXPECT_EQ(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, &length), -FI_ENOPROTOOPT);
  EXPECT_EQ(fi_setopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, length), -FI_ENOPROTOOPT);
  length = sizeof value - 1;
  EXPECT_EQ(fi_setopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, length), -FI_EINVAL);
  EXPECT_EQ(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &length), -FI_ETOOSMALL);
  EXPECT_EQ(length, sizeof value);

  uint64_t flags = FI_TRANSMIT | FI_DELIVERY_COMPLETE;
  MUST(fi_control(&node.ep->fid, FI_SETOPSFLAG, &flags));
  flags = FI_TRANSMIT;
  MUST(fi_control(&node.ep->fid, FI_GETOPSFLAG, &flags));
  EXPECT_EQ(flags, FI_DELIVERY_COMPLETE);
}

TEST(AddressVector, ReportsEachDamagedAddressAndTakesTheRest) {
  const Node node;
  std::array<Name, 4> names = {node.name(), node.name(), Name{}, node.name()};
  names[1][20] ^= 1;
  std::array<fi_addr_t, 4> addresses{};
  std::array<int, 4> errors{};
  EXPECT_EQ(fi_av_insert(node.av.get(), names.data(), 4, addresses.data(), FI_SYNC_ERR, errors.data()), 2);
  EXPECT_THAT(addresses, testing::ElementsAre(0, FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL, 1));
  EXPECT_THAT(errors, testing::ElementsAre(0, FI_EINVAL, FI_EINVAL, 0));
}

TEST(AddressVector, LooksUpPrintsAndReusesTheLowestIndex) {
  const Node node;
  const Node other;
  for (fi_addr_t index = 0; index < 4; ++index) EXPECT_EQ(node.insert(node.name()), index);
  std::array<fi_addr_t, 2> removed = {2, 1};
  MUST(fi_av_remove(node.av.get(), removed.data(), 2, 0));
  EXPECT_EQ(fi_av_remove(node.av.get(), removed.data(), 1, 0), -FI_EINVAL);
  EXPECT_EQ(node.insert(other.name()), 1U);

  Name name{};
  size_t length = name.size();
  EXPECT_EQ(fi_av_lookup(node.av.get(), 2, name.data(), &length), -FI_EINVAL);
  MUST(fi_av_lookup(node.av.get(), 1, name.data(), &length));
  EXPECT_EQ(name, other.name());
  std::array<char, 64> text{};
  EXPECT_THAT(fi_av_straddr(node.av.get(), name.data(), text.data(), &length),
              testing::MatchesRegex("weft://[0-9a-f]{16}"));
  EXPECT_EQ(length, std::strlen(text.data()) + 1);
}

TEST(EventQueue, StaysEmpty) {
  const Node node;
  fi_eq_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
  fid_eq* opened = nullptr;
  MUST(fi_eq_open(node.fabric.get(), &attr, &opened, nullptr));
  const Owned<fid_eq> queue(opened);
  uint32_t event = 0;
  fi_eq_entry entry{};
  EXPECT_EQ(fi_eq_read(opened, &event, &entry, sizeof entry, 0), -FI_EAGAIN);
  EXPECT_EQ(fi_eq_sread(opened, &event, &entry, sizeof entry, 1, 0), -FI_EAGAIN);
  fi_eq_err_entry error{};
  EXPECT_EQ(fi_eq_readerr(opened, &error, 0), -FI_EAGAIN);
  EXPECT_STREQ(fi_eq_strerror(opened, FI_EAGAIN, nullptr, nullptr, 0), fi_strerror(FI_EAGAIN));
  fid_t handle = &opened->fid;
  EXPECT_EQ(fi_trywait(node.fabric.get(), &handle, 1), 0);
}

}  // namespace
}  // namespace weft::test
