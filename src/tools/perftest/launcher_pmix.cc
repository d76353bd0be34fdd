// PMIx, through its library, which is loaded only here so that the tool runs without it.
#include "errors.h"
#include "launcher.h"

#ifdef HAVE_PMIX

#include <dlfcn.h>
#include <pmix.h>

#include <cstdlib>

#include "control.h"

namespace perftest {
namespace {

constexpr const char* kKey = "weft_perftest";

void* load_library() {
  void* library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);  // Its plug-ins need its symbols.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has been started yet
  if (library == nullptr) throw Failure(format("the launcher speaks PMIx, but %s", dlerror()));
  return library;
}

// Calls a function of the library, and throws if that fails.
#define CALL(function, ...) check(#function, reinterpret_cast<decltype(&function)>(symbol(#function))(__VA_ARGS__))

class Pmix final : public Launcher {
 public:
  Pmix() {
    CALL(PMIx_Init, &self_, nullptr, 0);
    rank_ = self_.rank;
    size_ = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
  }
  Pmix(const Pmix&) = delete;
  Pmix& operator=(const Pmix&) = delete;
  // It also ends the library's thread, which might disturb a test.
  ~Pmix() override { finalize_(nullptr, 0); }

  std::string exchange(const std::string& value) override {
    std::string copy = value;
    pmix_value_t own{.type = PMIX_STRING, .data = {.string = copy.data()}};
    CALL(PMIx_Put, PMIX_GLOBAL, kKey, &own);
    CALL(PMIx_Commit);
    pmix_info_t wishes[] = {{PMIX_COLLECT_DATA, 0, {PMIX_BOOL, {.flag = true}}},
                            {PMIX_TIMEOUT, 0, {PMIX_INT, {.integer = static_cast<int>(seconds(Control::kPatience))}}}};
    CALL(PMIx_Fence, nullptr, 0, wishes, std::size(wishes));
    return get(1 - rank_, kKey, PMIX_STRING)->data.string;
  }

 private:
  struct Release {
    void operator()(pmix_value_t* value) const {
      if (value->type == PMIX_STRING) std::free(value->data.string);
      std::free(value);
    }
  };

  [[nodiscard]] std::unique_ptr<pmix_value_t, Release> get(pmix_rank_t rank, const char* key,
                                                           pmix_data_type_t type) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    pmix_value_t* found = nullptr;
    CALL(PMIx_Get, &owner, key, nullptr, 0, &found);
    std::unique_ptr<pmix_value_t, Release> value(found);
    if (value == nullptr || value->type != type) throw Failure(format("the launcher's %s has the wrong type", key));
    return value;
  }

  [[nodiscard]] void* symbol(const char* name) const {
    void* found = dlsym(library_, name);
    if (found == nullptr) throw Failure(format("libpmix.so.2 lacks %s", name));
    return found;
  }

  void check(const char* function, pmix_status_t status) const {
    if (status == PMIX_SUCCESS) return;
    const auto describe = reinterpret_cast<decltype(&PMIx_Error_string)>(symbol("PMIx_Error_string"));
    throw Failure(format("cannot meet the other rank through the launcher: %s gives %s", function, describe(status)));
  }

  void* const library_ = load_library();
  const decltype(&PMIx_Finalize) finalize_ = reinterpret_cast<decltype(&PMIx_Finalize)>(symbol("PMIx_Finalize"));
  pmix_proc_t self_{};
};

}  // namespace

std::unique_ptr<Launcher> connect_pmix() { return std::make_unique<Pmix>(); }

}  // namespace perftest

#else

std::unique_ptr<perftest::Launcher> perftest::connect_pmix() {
  throw Failure(
      "the launcher speaks PMIx, which this build lacks: install libpmix-dev and build again, or start a "
      "server and a client yourself");
}

#endif
