// Ends the job with Weft's message.
#include "failure.h"

#include <cstdio>
#include <cstdlib>

namespace weft::btl {
namespace {

mca_btl_base_module_error_cb_fn_t abort_job = nullptr;

}  // namespace

int register_error(mca_btl_base_module_t* /*module*/, mca_btl_base_module_error_cb_fn_t callback) {
  abort_job = callback;
  return OPAL_SUCCESS;
}

std::string name_of(const opal_proc_t& process) {
  return "rank " + std::to_string(process.proc_name.vpid) + " on " + opal_get_proc_hostname(&process);
}

void end_job(const std::string& what, const std::string& cause) {
  std::fprintf(stderr, "weft: %s %s: %s\n", name_of(*opal_proc_local_get()).c_str(), what.c_str(), cause.c_str());
  // The callback gets no text, because ob1 would take it for a printf format.
  if (abort_job != nullptr) abort_job(&btl_module, MCA_BTL_ERROR_FLAGS_FATAL, nullptr, nullptr);
  // During start-up there is no callback yet. The launcher ends the other ranks when one exits like this.
  std::_Exit(EXIT_FAILURE);
}

}  // namespace weft::btl
