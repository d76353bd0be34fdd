// Notes the signal handlers, and puts them back.
#include "ucs/sys/signal_guard.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>

namespace weft::ucs {

SignalGuard::SignalGuard(const char* suspect) : suspect_(suspect) {
  loaded_.reserve(4096);  // nothing may be thrown through the dynamic linker
  const auto note = [](dl_phdr_info* object, size_t /*size*/, void* list) {
    auto& loaded = *static_cast<std::vector<uintptr_t>*>(list);
    if (loaded.size() < loaded.capacity()) loaded.push_back(object->dlpi_addr);
    return 0;
  };
  dl_iterate_phdr(note, &loaded_);
  for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &actions_[signal]);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask_);
}

SignalGuard::~SignalGuard() {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction now {};
    if (sigaction(signal, nullptr, &now) == 0 && now.sa_handler != actions_[signal].sa_handler &&
        is_intruder(reinterpret_cast<void*>(now.sa_handler))) {
      sigaction(signal, &actions_[signal], nullptr);
    }
  }
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

bool SignalGuard::is_intruder(void* handler) const {
  Dl_info info{};
  link_map* object = nullptr;
  if (dladdr1(handler, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) return false;
  return std::strstr(object->l_name, suspect_) != nullptr ||
         std::ranges::find(loaded_, object->l_addr) == loaded_.end();
}

}  // namespace weft::ucs
