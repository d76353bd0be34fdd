// JSON, as the tools write it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace weft::tools {

using Json = nlohmann::ordered_json;

// The name of a device or a host need not be UTF-8.
inline std::string to_text(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace weft::tools
