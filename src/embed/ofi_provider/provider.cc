// The one symbol that libfabric looks for.
#include "fabric.h"
#include "info.h"

namespace weft::ofi {

fi_provider provider = {
    .version = FI_VERSION(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
    .name = kName,
    .getinfo = get_info,
    .fabric = [](fi_fabric_attr*, fid_fabric** fabric, void* context) { return Fabric::open(fabric, context); },
    .cleanup = [] {},
};

}  // namespace weft::ofi

extern "C" FI_EXT_INI {
  // An application that asks for a newer API than a provider's never sees it, and MPICH asks for the newest. Later
  // versions only add to the structs and tables, so one binary serves whichever libfabric has loaded it.
  weft::ofi::provider.fi_version = fi_version();
  return &weft::ofi::provider;
}
