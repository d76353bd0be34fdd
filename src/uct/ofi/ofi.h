// The ofi transport: fabrics that are reached through libfabric. This much of it is in the library; the rest is a
// module.
//
//   survey     which providers and domains there are, and which to use
//   port       one endpoint of libfabric's: its memory, its requests and their completions
//   interface  a worker's port, with its buffers and peers
//   link       one peer's requests
#pragma once

#include <array>

#include "ucs/config/setting.h"
#include "uct/base/transport.h"

namespace weft::uct::ofi {

inline constexpr TransportCode kCode = 4;

inline constexpr ucs::ListSetting kProviders{
    {"WEFT_OFI_PROVIDER", "all",
     "The libfabric providers to use, such as cxi, efa or tcp. Unless some are named, only the best is used. Unlike "
     "FI_PROVIDER, this does not affect the rest of the process."}};

inline constexpr ucs::FlagSetting kSurvey{
    {"WEFT_OFI_SURVEY", "no",
     "Ask libfabric for its devices, which can take half a second, though no setting names ofi and the machine shows "
     "no fabric that Weft knows. weft_info -d does so."}};

inline constexpr ucs::CountSetting kReceiveQueue{
    {"WEFT_OFI_RECEIVE_QUEUE", "64", "How many receive buffers of 16 KiB a worker keeps posted to each device."},
    2,
    1 << 16};

inline constexpr ucs::CountSetting kSendQueue{
    {"WEFT_OFI_SEND_QUEUE", "128", "How many requests each endpoint may have with its provider."}, 2, 1 << 14};

inline constexpr auto kSettings =
    std::to_array<const ucs::Setting*>({&kProviders, &kSurvey, &kReceiveQueue, &kSendQueue});

// Part of the path of libfabric, and of the providers that it loads from its own folder.
inline constexpr const char* kLibraryName = "libfabric";

// Whether the settings ask for it. Otherwise it is used only for fabrics that nothing else reaches.
bool is_asked_for(const Context& context);

// Loads the module, unless there is plainly nothing for it to do.
Result<std::unique_ptr<Driver>> open(Context& context);

}  // namespace weft::uct::ofi
