// The BTL's send and receive calls, on Weft's active messages. A BTL tag is the handler id.
#pragma once

#include <weft/weft.h>

#include <cstddef>
#include <cstdint>

#include "open_mpi.h"

namespace weft::btl {

// The longest fragment, headers included: every Weft transport takes a zcopy message of this size.
inline constexpr std::size_t kMaxFragment = 1024 * 1024;

mca_btl_base_descriptor_t* allocate_descriptor(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
                                               std::uint8_t order, std::size_t size, std::uint32_t flags);
mca_btl_base_descriptor_t* prepare_source(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
                                          opal_convertor_t* convertor, std::uint8_t order, std::size_t reserve,
                                          std::size_t* size, std::uint32_t flags);
int free_descriptor(mca_btl_base_module_t* module, mca_btl_base_descriptor_t* descriptor);

// Never refuses: a descriptor that meets back-pressure waits in Weft's pending queue.
int send_descriptor(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
                    mca_btl_base_descriptor_t* descriptor, mca_btl_base_tag_t tag);

// Packs straight into the transport's buffer. If that has no room, it offers a descriptor to fill and send instead.
int send_immediate(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, opal_convertor_t* convertor,
                   void* header, std::size_t header_size, std::size_t payload_size, std::uint8_t order,
                   std::uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t** descriptor);

void on_message(void* arg, const weft_message_t* message);

}  // namespace weft::btl
